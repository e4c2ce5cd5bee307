"""Pydantic AI's own suite, unmodified, with every fixture that enables a rule."""

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel as Model
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from provebox import aio
from provebox.pydantic_ai import ProveboxWorkspace


class TestConformance(WorkspaceBackendSuite):
    @pytest.fixture
    async def fresh_backend(self, available, workspace):
        made = []

        def make():
            made.append(ProveboxWorkspace(aio.Sandbox(backend=available, workspace=workspace)))
            return made[-1]

        yield make
        for each in made:
            await each.destroy()

    @pytest.fixture
    def backend(self, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: ProveboxWorkspace(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        return ProveboxWorkspace.destroy


@pytest.mark.anyio
async def test_an_agents_tool_is_confined_and_told_why(box, workspace):
    agent = Agent(Model())

    @agent.tool
    async def shell(context: RunContext) -> str:
        script = "echo x > inside; echo x > ../outside"
        return (await context.workspace.run(script, shell=True)).stderr

    place = ProveboxWorkspace(aio.Sandbox(box.policy))
    result = await agent.run("", workspace=place)
    await place.destroy()
    assert "[sandbox: write denied" in result.output
    assert (workspace / "inside").exists() and not (workspace.parent / "outside").exists()
