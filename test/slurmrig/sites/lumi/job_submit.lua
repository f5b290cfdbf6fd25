-- Wants an account, and says so in the words of a limit.

local function refuse(why)
	slurm.log_user(why)
	return slurm.ERROR
end

function slurm_job_submit(job)
	if not job.account then
		return refuse("AssocMaxSubmitJobLimit")
	end
	return slurm.SUCCESS
end

function slurm_job_modify()
	return slurm.SUCCESS
end
