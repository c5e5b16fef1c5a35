"""Reading lists of jobs: berth's CSV, Slurm's `sacct` output and SWF logs."""
