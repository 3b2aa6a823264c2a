"""Other people's clients and checks, unchanged and pointed at the server."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pydantic
import pytest

from support import checkpoints, needs
from support.binary import User
from support.checkpoints import MINILM


@pytest.fixture(scope="module")
def url(granite, vlm, tmp_path_factory):
    """Of a server with a model for tools, one for images and one for embeddings."""
    checkpoints.real(MINILM)
    with contextlib.closing(User(tmp_path_factory.mktemp("clients"))) as user:
        arguments = [granite, vlm, MINILM, "--nctx", 2048, "--image-pixels", 512 * 512]
        yield f"http://{user.serve(*arguments, env={'HF_HUB_CACHE': str(checkpoints.HUB_CACHE)}).host}/v1"


def test_the_node_sdk_and_vercels(url):
    needs.provide("node")
    environment = {"PATH": os.environ["PATH"], "BASE_URL": url, "EMBEDDER": MINILM}
    subprocess.run(["node", "--test"], cwd=Path(__file__).parents[1] / "node", env=environment, check=True)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("responses", [False, True])
def test_langchains_agent_calls_a_tool_and_answers_in_a_format(url, responses, streaming):
    needs.provide("langchain")
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ProviderStrategy
    from langchain_openai import ChatOpenAI

    class Forecast(pydantic.BaseModel):
        degrees: int

    def weather(city: str) -> str:
        """Look up the weather"""
        return {"Paris": "17 degrees"}[city]

    options = {"temperature": 0, "max_tokens": 80, "use_responses_api": responses, "streaming": streaming}
    model = ChatOpenAI(model="granite", base_url=url, api_key="none", max_retries=0, **options)
    agent = create_agent(model, [weather], response_format=ProviderStrategy(Forecast))
    result = agent.invoke({"messages": ["What is the weather in Paris?"]}, {"recursion_limit": 6})
    assert result["structured_response"] == Forecast(degrees=17)


def test_langchain_embeds(url):
    needs.provide("langchain")
    from langchain_openai import OpenAIEmbeddings

    embeddings = OpenAIEmbeddings(
        model=MINILM, base_url=url, api_key="none", check_embedding_ctx_length=False
    )
    assert [len(vector) for vector in embeddings.embed_documents(["a", "b"])] == [384, 384]


@pytest.mark.parametrize("suite", ["openai-chat", "open-responses"])
def test_llm_comply_passes_all_that_it_runs(url, suite):
    needs.provide("llm-comply")

    def run(model, *options):
        command = ["llm-comply", "--format", suite, "-u", url, "-k", "none", "-m", model, "--timeout", "600"]
        report = json.loads(subprocess.run([*command, "--json", *options], capture_output=True).stdout)
        print(json.dumps(report, indent=1))
        return {result["id"]: result["status"] for result in report["results"]}

    results = run("granite")
    (seeing,) = [name for name in results if "image" in name]
    results |= run("vlm", "--filter", seeing)
    assert len(results) >= 8
    # It runs that one only for OpenAI's own models.
    skipped = {"openai-chat": "chat-reasoning-summary", "open-responses": "reasoning-summary"}[suite]
    assert {name: status for name, status in results.items() if status != "passed"} == {skipped: "skipped"}
