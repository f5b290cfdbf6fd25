-- Picks the partition and the memory, and keeps jobs out of the home folder.

local function refuse(why)
	slurm.log_user(why)
	return slurm.ERROR
end

function slurm_job_submit(job)
	if job.work_dir:match("^/home") then
		return refuse("job output cannot go to /home; submit from $SCRATCH")
	end
	if job.min_mem_per_node then
		return refuse("--mem is not allowed, since memory comes with the node or the GPU")
	end
	if job.partition then
		return refuse("do not name a partition")
	end
	if job.min_nodes == slurm.NO_VAL then
		return refuse("--nodes is required")
	end
	job.partition = "compute"
	return slurm.SUCCESS
end

function slurm_job_modify()
	return slurm.SUCCESS
end
