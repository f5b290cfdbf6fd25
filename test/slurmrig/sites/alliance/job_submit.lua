-- Picks the partition, and wants a model for GPUs.

local function refuse(why)
	slurm.log_user(why)
	return slurm.ERROR
end

function slurm_job_submit(job)
	local gpus = job.tres_per_node
	if gpus and gpus:match("gpu:%d+$") then
		return refuse("name a GPU model, as in --gpus-per-node=h100:1")
	end
	job.partition = gpus and "gpubase_b1" or "cpubase_b1"
	return slurm.SUCCESS
end

function slurm_job_modify()
	return slurm.SUCCESS
end
