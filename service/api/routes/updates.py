"""Routes that submit, inspect and cancel update jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from redis.exceptions import RedisError

from rotorwatch.service.api.dependencies import (
    JobStoreDependency,
    ReplicaHealthDependency,
    RevisionPollerDependency,
    UpdateSubmitterDependency,
)
from rotorwatch.service.api.json_bodies import build_json_response
from rotorwatch.service.api.openapi import JSON_MEDIA_TYPE, declare_schema
from rotorwatch.service.api.parsing.update_bodies import FormUpdate, JsonUpdate, read_update_request
from rotorwatch.service.api.parsing.uploads import MULTIPART_MEDIA_TYPE
from rotorwatch.service.store.jobs import MAX_FINISHED_JOBS
from rotorwatch.service.updates.parameters import UpdateParameters
from rotorwatch.service.updates.submission import UpdateRequest
from rotorwatch.streams.contract.jobs import Job, JobAccepted, JobList

router = APIRouter(tags=["updates"])

WaitQuery = Annotated[bool, Query(description="Wait for the job to finish, and return it.")]
IdempotencyKeyHeader = Annotated[
    str | None, Header(description="Makes retries safe: the same key returns the same job.")
]

_POLL_INTERVAL_SECONDS = 0.05


JobResponder = Callable[[str, bool], Awaitable[Response]]


async def _create_job_responder(
    jobs: JobStoreDependency, poller: RevisionPollerDependency, health: ReplicaHealthDependency
) -> JobResponder:
    async def build_job_response(job_id: str, wait: bool) -> Response:
        """Respond with 202 if shutdown or a Redis outage interrupts the wait, because the job remains queued."""
        with suppress(RedisError):
            while wait and not health.is_draining:
                if (await jobs.get_job(job_id)).is_finished:
                    return await get_job(job_id, jobs, poller)
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        return build_json_response(JobAccepted(job_id), 202)

    return build_job_response


JobResponderDependency = Annotated[JobResponder, Depends(_create_job_responder)]


@router.post("/update", name="update")
@declare_schema({200: Job, 202: JobAccepted}, {JSON_MEDIA_TYPE: JsonUpdate, MULTIPART_MEDIA_TYPE: FormUpdate})
async def submit_update(
    request: Request,
    submitter: UpdateSubmitterDependency,
    build_job_response: JobResponderDependency,
    wait: WaitQuery = False,
    idempotency_key: IdempotencyKeyHeader = None,
) -> Response:
    """Create a model or train it on new classes, more recordings of known classes, or both."""
    update_request = await read_update_request(request)
    return await build_job_response(await submitter.submit_update(update_request, idempotency_key), wait)


@router.delete("/models/{name}/classes/{label:path}")
@declare_schema({200: Job, 202: JobAccepted})
async def remove_class(
    name: str,
    label: str,
    submitter: UpdateSubmitterDependency,
    build_job_response: JobResponderDependency,
    wait: WaitQuery = False,
) -> Response:
    """Create a version without class `label`, for example after training on a wrong label."""
    update_request = UpdateRequest(UpdateParameters(name, class_to_remove=label))
    return await build_job_response(await submitter.submit_update(update_request, None), wait)


@router.get("/jobs")
@declare_schema(JobList)
async def list_jobs(
    jobs: JobStoreDependency, limit: Annotated[int, Query(ge=1, le=MAX_FINISHED_JOBS)] = 50
) -> Response:
    """List the queued and running jobs, then the last `limit` finished jobs, newest first."""
    return build_json_response(JobList(await jobs.list_recent_jobs(limit)))


@router.get("/jobs/{id}")
@declare_schema(Job)
async def get_job(id: str, jobs: JobStoreDependency, poller: RevisionPollerDependency) -> Response:
    job = await jobs.get_job(id)
    if job.state == "done":
        await poller.try_refresh()  # a client that sees the job done must be served its version
    return build_json_response(job)


@router.delete("/jobs/{id}")
@declare_schema(Job)
async def cancel_job(id: str, jobs: JobStoreDependency) -> Response:
    """Cancel an unfinished job. The model stays unchanged."""
    return build_json_response(await jobs.cancel_job(id))
