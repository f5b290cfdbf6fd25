# Google Cloud, AWS and Azure. The narrower refusals come first, since all of them say 403.

- id: api-disabled
  cause: cloud-api-disabled
  match:
    - 'has not been used in project \S+ before or it is disabled|API has not been used in project'
    - 'SERVICE_DISABLED|accessNotConfigured|Access Not Configured'
    - 'API \[\S+\] (is )?not enabled on project|API (is not|has not been) enabled|(?i:\bAPI is disabled)'
    - 'MissingSubscriptionRegistration|subscription is not registered to use namespace|SubscriptionNotRegistered'
    - '\(OptInRequired\)|SubscriptionRequiredException'
    - 'BILLING_DISABLED|requires billing to be enabled|[Bb]illing (account for .* is (disabled|not found)|must be enabled|is disabled)'
    - '(?i)(make sure|ensure) (that )?.{0,60}API is enabled|API must be enabled|googleapis\.com\W* is (not enabled|disabled)'
  explains: [cloud-permission-denied]
  summary: a service that the job uses is not switched on for this cloud project
  fix: enable the API that the line names (`gcloud services enable NAME`, `az provider register`) and the project's billing, wait a few minutes, and run again
  examples:
    - 'ERROR: (gcloud.compute.tpus.tpu-vm.create) PERMISSION_DENIED: Cloud TPU API has not been used in project 123 before or it is disabled.'
    - "(MissingSubscriptionRegistration) The subscription is not registered to use namespace 'Microsoft.MachineLearningServices'."
    - 'Error: Please make sure that Google Cloud Machine Learning API is enabled for the project.'
- id: bucket-name-taken
  kind: root
  cause: bucket-name-taken
  match:
    - 'BucketAlreadyExists|BucketNameUnavailable|requested bucket name is not available'
    - '(?i)\b409\b.*bucket.* already (exists|in use)'
    - 'StorageAccountAlreadyTaken|storage account named \S+ is already taken'
    - '409.*Sorry, that name is not available'
  unless: ['(?i)already own']
  summary: someone else has a bucket of that name; names are shared by all of a cloud's customers
  fix: choose a name of your own, such as one that starts with the project's id
  examples: ["ServiceException: 409 A Cloud Storage bucket named 'runs' already exists. Try another name."]
- id: no-capacity
  cause: cloud-capacity
  match:
    - 'RESOURCE_POOL_EXHAUSTED|does not have enough resources available|\bSTOCKOUT\b|GCE_STOCKOUT|GCE out of resources'
    - '(?i)there is no more capacity in the zone|resources are insufficient in region|insufficient (\w+ )?capacity|is currently unavailable in the \S+ zone'
    - 'Insufficient(Instance|Host|ReservedInstance)?Capacity|do not have sufficient \S* ?capacity|CapacityError|UnfulfillableCapacity|no Spot capacity available|capacity-not-available'
    - '\b(Zonal|Overconstrained(Zonal)?)?Allocation(Request)?Failed\b|OverconstrainedAllocationRequest|SkuNotAvailable'
    - 'Failed to acquire resources in all zones'
    - 'is currently not available in location|(?i:not enough resources available to fulfill|out of (host )?capacity|no (available )?capacity (available )?(in|for) )'
  explains: [user-exception, unknown]
  summary: the cloud has no free machines of that kind in that zone just now
  fix: try another zone or region, another type in `resources.accelerators`, or again later; more quota does not help
  examples:
    - 'An error occurred (InsufficientInstanceCapacity) when calling the RunInstances operation'
    - '"message": "There is no more capacity in the zone \"europe-west4-a\"; you can try in another zone"'
    - '(ZonalAllocationFailed) Allocation failed.'
    - 'The requested size for resource ''vm1'' is currently not available in location ''eastus'''
- id: over-quota
  cause: cloud-quota
  match:
    - "Quota '?[\\w-]+'? exceeded|QUOTA_EXCEEDED|[qQ]uotaExceeded|Quota exceeded for |Quota failure for"
    - '(?i)exceeds? (the |your )?(\w+ ){0,3}quota\b|quota limit .*(has been )?exceeded|exceeded quota: |insufficient (regional |project )?quota|(reached|exhausted) (your|the) quota'
    - '(?i)exceeding approved .*quota|not (have )?enough quota|ClusterMinNodesExceedCoreQuota|RESOURCE_EXHAUSTED.*\bquota'
    - '(Vcpu|Instance|Resource|MaxSpotInstanceCount)(Limit)?Exceeded\b|account-level service limit|more vCPU capacity than your current vCPU limit'
    - '(?i)\b(found no|have no|has no|zero) quota for|quota (has been |was |is )(exceeded|exhausted|reached)|InsufficientQuota|OutOfQuota|ServiceQuotaExceeded'
    - '(?i)\bquota of \d+ and (cannot|is less)|exceeding (the |your )?(\w+ )?quota limits?|ExceedsCoreQuota'
  unless: ['(?i)dis[kc] quota|Errno 122']
  explains: [user-exception, unknown]
  summary: the request is over the cloud project's quota
  fix: ask the cloud for more of the quota that the line names, or lower `resources` and `num_nodes`, or use a region where you have some
  examples:
    - " - Quota 'NVIDIA_T4_GPUS' exceeded.  Limit: 0.0 in region us-central1."
    - 'An error occurred (VcpuLimitExceeded) when calling the RunInstances operation'
    - 'Operation could not be completed as it results in exceeding approved standardNCFamily Cores quota.'
    - 'Found no quota for g4dn.xlarge on-demand instances in region us-east-2'
    - 'The specified subscription has a total vCPU quota of 0 and cannot accomodate 1 node'
  counterexamples: ['OSError: [Errno 122] Disk quota exceeded']
- id: bucket-refused
  cause: bucket-access-denied
  match:
    - "(does not have|[Pp]ermission:?) '?storage\\.(objects|buckets)\\.\\w+"
    - '(GCS path|gs://\S+).*cannot be (written|read) by|AccessDeniedException: 403'
    - '\((AccessDenied|403|AllAccessDisabled|Forbidden|InvalidAccessKeyId|SignatureDoesNotMatch)\) when calling the (\w*Object\w*|\w*Bucket\w*|\w*MultipartUpload|UploadPart) '
    - 'not authorized to perform: s3:|ACCESS_DENIED during \w+ operation|Service: Amazon S3; Status Code: 403|PermissionError: (Access Denied|Forbidden)'
    - '(Forbidden|Unauthorized|40[13] ).*(storage\.googleapis\.com|\.s3[.\w-]*\.amazonaws\.com|blob\.core\.windows\.net)'
    - 'AuthorizationPermissionMismatch|This request is not authorized to perform this operation'
    - '(?i)(access (is |was )?denied|permission denied|no permission) (to|for|on) (the )?bucket|bucket is a requester pays bucket'
    - 'does not have permission to access b instance|Anonymous (caller|users) (does not have|cannot invoke)|[Ff]ailed to (access|open) bucket.*(403|denied)'
    - 'in bucket .*AWS Error (\[code 15\]|ACCESS_DENIED)'
  explains: [cloud-permission-denied, file-not-found]
  summary: the job's account may not use that bucket
  fix: check that the bucket is yours, and grant the account that the job runs as a role on it (on Google Cloud, `roles/storage.objectAdmin`)
  examples:
    - 'botocore.exceptions.ClientError: An error occurred (403) when calling the HeadObject operation: Forbidden'
    - 'AccessDeniedException: 403 job@example.org does not have storage.objects.create access to the object.'
    - 'azure.core.exceptions.HttpResponseError: This request is not authorized to perform this operation using this permission.'
- id: bucket-path-refused
  cause: bucket-access-denied
  weak: true
  match:
    - '(?i)\b(gs|s3a?|gcs|abfss?|wasbs?)://.*(access ?denied|permission[ _]denied|forbidden|not authorized)'
    - '(?i)(access ?denied|permission[ _]denied|forbidden|not authorized).*\b(gs|s3a?|gcs|abfss?|wasbs?)://'
  summary: the job's account may not use that bucket
  fix: check that the bucket is yours, and grant the account that the job runs as a role on it
  examples: ['cannot read s3://example-bucket/data: Access Denied']
- id: cloud-refused
  cause: cloud-permission-denied
  match:
    - "Permission '?[a-z]\\w+\\.\\w+\\.\\w+'? denied|Required '[\\w.]+' permission|does not have (the )?[a-z]\\w+\\.\\w+\\.\\w+ (permission|access)"
    - 'IAM_PERMISSION_DENIED|\bPERMISSION_DENIED: |exceptions\.(PermissionDenied|Forbidden|Unauthenticated): 40[13]|The caller does not have permission'
    - '(?i)permission to act as (the )?service.?account|does not have access to service account|iam\.serviceAccounts\.actAs'
    - 'insufficient authentication scopes|ACCESS_TOKEN_SCOPE_INSUFFICIENT|<HttpError 403 '
    - 'is not authorized to perform:? |\((UnauthorizedOperation|AccessDenied(Exception)?|AuthFailure)\)|Could not assume role'
    - '\bAuthorizationFailed\b|does not have authorization to perform action'
    - 'is forbidden: User .* cannot \w+ resource'
    - 'does not have permission to access \w+ instance'
    - '(?i)(unable to|cannot|failed to|not authorized to) (assume|impersonate) (the )?(execution )?(role|service account)|googleapi: Error 40[13]: |\bPermissionDenied: 403 '
    - 'does not have permission to access (the )?projects?\b|Permission denied on resource'
  unless: ['(?i)pull|manifest|downloadArtifacts|ecr:(Batch)?Get', 'PERMISSION_DENIED: /|PermissionDeniedError', '\b(gs|s3)://']
  summary: the cloud account lacks a permission
  fix: have the project's owner grant a role with the permission that the line names, to the account that it names
  examples:
    - " - Required 'compute.instances.create' permission for 'projects/example/zones/z/instances/a'"
    - 'An error occurred (AccessDeniedException) when calling the CreateTrainingJob operation: User: u is not authorized to perform: iam:PassRole'
    - 'ClientError: SageMaker was unable to assume the role ''arn:aws:iam::1:role/Train'''
    - 'ERROR: (gcloud.ai.custom-jobs.create) User [ada@example.org] does not have permission to access project [demo] (or it may not exist): Permission denied on resource project demo.'
- id: cloud-login
  cause: cloud-permission-denied
  match:
    - 'DefaultCredentialsError|NoCredentialsError|Unable to locate credentials|DefaultAzureCredential failed to retrieve'
    - 'RefreshError.*(invalid_grant|Reauthentication)|problem refreshing your current auth tokens|do not currently have an active account selected'
    - '\((ExpiredToken(Exception)?|InvalidClientTokenId|UnrecognizedClientException)\)'
  summary: the job has no valid cloud credentials
  fix: log in again, or hand the job its keys under `secrets`
  examples: ['botocore.exceptions.NoCredentialsError: Unable to locate credentials']
- id: machine-cut-off
  cause: cloud-permission-denied
  match: ['lacks the roles, or its network has no route to Google']
  summary: the machines could not call Google, so the job never started
  fix: run the `gcloud` lines in that message; if the account has those roles already, check the network's routes and firewall
  examples: ['the VM a-0 never reached gs://b/sortie: its account, job@example.org, lacks the roles, or its network has no route to Google']
- id: machine-without-gpus
  cause: gpu-not-visible
  match: ['should have \d+ GPUs?, and nvidia-smi shows \d']
  summary: the machine does not show its GPUs, so the job was not started
  fix: on a gce target, use a `boot_image` with an NVIDIA driver for that model; on Vertex AI, an `image` that has glibc
  examples: ['node 0 should have 2 GPUs, and nvidia-smi shows 0, so the job was not started']
