"""Each stage's function, and where it runs on a cluster."""

# By name, so that a job imports its own stage alone.
ON_ANY_HOST = {
    "source": "builds.source:make",
    "patch": "builds.patch:make",
    "check": "builds.check:make",
    "local": "models.fetch:make_local",
    "download": "models.fetch:make_download",
    "hub": "models.fetch:make_hub",
    "environment": "models.convert:make_environment",
    "random": "models.random_llama:make",
    "corpus": "models.corpus:make",
    "traffic": "serving.traffic:make",
    "scan": "quality.paths:make_scan",
    "audit": "quality.paths:make_audit",
}
"""These need the network, or are over sooner than a queue is. No CPU shapes what they make."""

ON_THE_PLANNED_HOST = {
    "build": "builds.build:make",
    "convert": "models.convert:make",
    "imatrix": "models.quantize:make_imatrix",
    "quantize": "models.quantize:make",
    "probe": "measure.probe:make",
    "measure": "measure.series:make",
    "dispatch": "dispatch.trace:make",
    "load": "quality.paths:make_load",
    "reference": "quality.scores:make_reference",
    "quality": "quality.scores:make_quality",
    "output": "quality.output:make",
}

STAGES = ON_ANY_HOST | ON_THE_PLANNED_HOST
