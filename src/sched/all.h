/* The table of schedulers. Each row names a folder beside this file, which defines the parts that
 * CONTRIBUTING.md lists. Whoever includes this file defines SCHEDULER() first. */
SCHEDULER(slurm)
SCHEDULER(condor)
SCHEDULER(lsf)
SCHEDULER(gridengine)
SCHEDULER(pbs)
