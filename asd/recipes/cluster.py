"""Running fits as jobs of a cluster, through submitit."""

import logging
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from asd.errors import AsdError, attempt, missing_extra
from asd.recipes.jobs import Job, run_process

try:
    import submitit
except ImportError:
    raise missing_extra("--cluster", "cluster") from None

log = logging.getLogger(__name__)

_JOB_ID = "job"  # the file in a fit's folder
_MOST_TIMEOUTS = 20
_FIRST_POLL, _LONGEST_POLL = 1.0, 30.0  # seconds


class _Resumable(submitit.helpers.Checkpointable):
    """submitit requeues a timed-out job only if it is of this kind. The fit then goes on from its last epoch."""

    def __call__(self, folder: Path) -> None:
        # SLURM's warning may also reach the fit's process, whose death would end the job before it is requeued.
        run_process(folder, {}, partial(signal.signal, signal.SIGUSR2, signal.SIG_IGN))


class Cluster:
    """Submits fits, and waits for them.

    Args:
        name: submitit's executor, `slurm` or `local`.
        settings: submitit's parameters, in place of asd's own.
        gpus: Ask SLURM for one GPU for each device of a fit.
    """

    def __init__(self, name: str, settings: Mapping[str, Any], gpus: bool) -> None:
        self.name, self.settings, self.gpus = name, dict(settings), gpus
        self.timeouts = self.settings.pop("slurm_max_num_timeout", _MOST_TIMEOUTS)
        self.active: list[Any] = []

    def run(self, fits: Sequence[Job], most: int | None) -> None:
        """Run the fits. An interrupt or an error cancels those that are queued or running.

        Args:
            fits: The fits.
            most: How many may be queued or running at once. By default all are.
        """
        try:
            queued = self._queued()
            for fit in fits:
                self._wait_for(most - 1 if most else len(fits))
                self.active.append(self._found(fit, queued) or self._submit(fit))
            self._wait_for(0)
        except BaseException:
            if self.active:
                log.warning("Cancelling %d jobs.", len(self.active))
                for job in self.active:
                    job.cancel(check=False)
                self._wait_for(0)  # the folder's lock is held until no job can write there
            raise

    def _found(self, fit: Job, queued: set[tuple[str, ...]]) -> Any:
        """A command that was killed leaves its jobs running, and they must not be submitted a second time."""
        path = fit.folder / _JOB_ID
        if not path.exists() or ((job_id := path.read_text()), self._name_of(fit)) not in queued:
            return None
        log.info("%s is already running as job %s", fit.folder.name, job_id)
        return submitit.SlurmJob(fit.folder / "submitit", job_id)

    def _name_of(self, fit: Job) -> str:
        return self.settings.get("slurm_job_name") or self.settings.get("name") or f"asd-{fit.folder.name}"

    def _submit(self, fit: Job) -> Any:
        resources: dict[str, Any] = {"name": self._name_of(fit), "timeout_min": 24 * 60}
        if self.name == "slurm":  # there, Lightning wants one task per device
            resources |= {"nodes": fit.nodes, "tasks_per_node": fit.devices, "cpus_per_task": 4}
            resources |= {"gpus_per_node": fit.devices} if self.gpus else {}
        try:
            executor = submitit.AutoExecutor(fit.folder / "submitit", self.name, slurm_max_num_timeout=self.timeouts)
            executor.update_parameters(**resources | self.settings)
            job = executor.submit(_Resumable(), fit.folder)
        except (RuntimeError, NameError, ValueError, AssertionError) as error:
            hint = "; for jobs without a GPU, add --device cpu" * (self.gpus and "gres" in str(error))
            raise AsdError(f"cannot submit to the {self.name} cluster: {str(error).strip()}{hint}") from None
        (fit.folder / _JOB_ID).write_text(job.job_id)
        log.info("Submitted %s as job %s", fit.folder.name, job.job_id)
        return job

    def _wait_for(self, most: int) -> None:
        """submitit's own wait needs SLURM's accounting, and without it never notices a job that was killed."""
        pause = _FIRST_POLL
        while len(self.active) > most:
            time.sleep(pause)
            pause = min(1.1 * pause, _LONGEST_POLL)
            if self.name != "slurm":
                self.active = [job for job in self.active if not job.done()]
            elif not isinstance(queued := attempt(self._queued), AsdError):  # a busy controller is asked again
                self.active = [job for job in self.active if any(job.job_id == entry[0] for entry in queued)]

    def _queued(self) -> set[tuple[str, ...]]:
        """List the id and the name of each of the user's pending and running jobs."""
        if self.name != "slurm":
            return set()
        try:
            command = ["squeue", "--me", "--all", "--noheader", "--format=%i %j"]
            listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        except FileNotFoundError:
            raise AsdError("cannot submit to the slurm cluster: this machine has no squeue command") from None
        except subprocess.CalledProcessError as error:
            raise AsdError(f"cannot submit to the slurm cluster: {error.stderr.strip()}") from None
        return {tuple(line.split(maxsplit=1)) for line in listing.splitlines()}
