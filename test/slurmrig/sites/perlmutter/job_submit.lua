-- Picks the partition by the constraint, and gives no reason that would help.

local function refuse(why)
	slurm.log_user(why)
	return slurm.ERROR
end

function slurm_job_submit(job)
	local features = job.features or ""
	if features:match("gpu") then
		job.partition = "regular_gpu"
	elseif features:match("cpu") and not job.tres_per_node then
		job.partition = "regular_milan"
	else
		return refuse("Job request does not match any supported policy.")
	end
	return slurm.SUCCESS
end

function slurm_job_modify()
	return slurm.SUCCESS
end
