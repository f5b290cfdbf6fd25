trainingInput:
  scaleTier: CUSTOM
  region: europe-west4
  runtimeVersion: "2.1"
  pythonModule: trainer.task
  jobDir: gs://my-lab/jobs/1
  args: [--title, "it's $5: a #1"]
  masterType: n1-highmem-8
  masterConfig:
    imageUri: lab/learner:2
    acceleratorConfig: {count: 2, type: NVIDIA_TESLA_P100}
  workerType: complex_model_s
  workerCount: "3"
  parameterServerType: large_model
  parameterServerCount: 1
  scheduling: {maxRunningTime: 7200s, priority: 3}
  hyperparameters:
    hyperparameterMetricTag: return
    maxTrials: 12
    enableTrialEarlyStopping: True
    params:
      - parameterName: lr
        type: DOUBLE
        minValue: 1e-5
        maxValue: 0.10
        scaleType: UNIT_LOG_SCALE
      - {parameterName: actors, type: INTEGER, minValue: 20, maxValue: 20}
      - {parameterName: batch, type: DISCRETE, discreteValues: [32, 64]}
