/* The table of schedulers. Each row names a folder beside this file, which defines the parts that
 * CONTRIBUTING.md lists. If a process is below the daemons of two, the earlier row has it.
 * Whoever includes this file defines SCHEDULER() first. */
SCHEDULER(slurm)
SCHEDULER(gridengine)
SCHEDULER(lsf)
SCHEDULER(condor)
SCHEDULER(pbs)
