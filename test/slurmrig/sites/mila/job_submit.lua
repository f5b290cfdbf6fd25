-- Moves a job without GPUs to the partition for such jobs.

function slurm_job_submit(job)
	if not job.tres_per_node and (job.partition or "long") == "long" then
		job.partition = "long-cpu"
	end
	return slurm.SUCCESS
end

function slurm_job_modify()
	return slurm.SUCCESS
end
