"""An experiment's arms and workloads. It has no job, and asks the other stages for theirs."""
