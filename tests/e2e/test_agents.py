"""Agent frameworks and an evaluation harness, each with only the URL and the model set, on a real task."""

import asyncio
import json
import os
import subprocess
from typing import Annotated

import openai
import pydantic
import pytest

from support import needs

QUESTION = "What is the weather in Paris?"


class Forecast(pydantic.BaseModel):
    degrees: Annotated[float, pydantic.Field(ge=-50, le=60)]


@pytest.fixture
def asked():
    """The cities that the tool was called for."""
    return []


@pytest.fixture
def weather(asked):
    def weather(city: str) -> str:
        """Look up the weather

        Args:
            city: The name of the city
        """
        asked.append(city)
        return "17 degrees"

    return weather


@pytest.fixture(scope="module")
def url(agent):
    needs.provide("agents")
    return f"http://{agent.host}/v1"


def test_smolagents(url, weather, asked):
    import smolagents

    model = smolagents.OpenAIServerModel("granite", api_base=url, api_key="none", temperature=0)
    answer = smolagents.ToolCallingAgent([smolagents.tool(weather)], model, max_steps=3).run(QUESTION)
    assert "Paris" in asked and "17" in str(answer)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_pydantic_ai(url, weather, asked, api):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if api == "messages":
        model = AnthropicModel(
            "granite", provider=AnthropicProvider(base_url=url.removesuffix("/v1"), api_key="none")
        )
    else:
        kind = {"chat": OpenAIChatModel, "responses": OpenAIResponsesModel}[api]
        model = kind("granite", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, tools=[weather], output_type=Forecast, model_settings={"temperature": 0})
    assert agent.run_sync(QUESTION).output == Forecast(degrees=17) and asked == ["Paris"]


def test_the_openai_agents_sdk(url, weather, asked):
    import agents

    # It would otherwise send its traces to OpenAI.
    agents.set_tracing_disabled(True)
    model = agents.OpenAIResponsesModel("granite", openai.AsyncOpenAI(base_url=url, api_key="none"))
    settings = agents.ModelSettings(temperature=0)
    agent = agents.Agent(
        "Forecaster", model=model, model_settings=settings, tools=[agents.function_tool(weather)]
    )
    first = agents.Runner.run_sync(agent.clone(output_type=Forecast), QUESTION)
    assert first.final_output == Forecast(degrees=17) and asked == ["Paris"]
    second = agents.Runner.run_sync(
        agent, "Which city did I ask about?", previous_response_id=first.last_response_id
    )
    assert "Paris" in second.final_output


def test_llama_index(url, weather, asked):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.openai_like import OpenAILike

    kinds = {"is_chat_model": True, "is_function_calling_model": True}
    llm = OpenAILike(model="granite", api_base=url, api_key="none", temperature=0, **kinds)

    async def run():
        return await FunctionAgent(tools=[weather], llm=llm).run(QUESTION)

    assert "17" in str(asyncio.run(run())) and asked == ["Paris"]


def test_lm_eval_scores_choices_and_generates_with_the_servers_tokenizer(url, tmp_path):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
    rows = [
        {"country": country, "city": city, "label": index}
        for index, (country, city) in enumerate(capitals.items())
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    shared = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.jsonl")}},
        "test_split": "test",
        "doc_to_text": "The capital of {{country}} is the city of",
    }
    tasks = {
        "choose": {
            "output_type": "multiple_choice",
            "doc_to_choice": list(capitals.values()),
            "doc_to_target": "label",
        },
        "name": {
            "output_type": "generate_until",
            "doc_to_target": " {{city}}",
            "generation_kwargs": {"until": [".", ","]},
            "metric_list": [{"metric": "exact_match"}],
        },
    }
    for name, task in tasks.items():
        (tmp_path / f"{name}.yaml").write_text(json.dumps(shared | task | {"task": name}))
    command = [
        "lm_eval",
        "--model",
        "local-completions",
        "--model_args",
        f"model=granite,base_url={url}/completions",
    ]
    command += ["--include_path", tmp_path, "--tasks", "choose,name", "--output_path", tmp_path / "out"]
    subprocess.run(
        command, env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}, check=True
    )
    (report,) = (tmp_path / "out").rglob("results*.json")
    results = json.loads(report.read_text())["results"]
    assert (results["choose"]["acc,none"], results["name"]["exact_match,none"]) == (1, 1)
