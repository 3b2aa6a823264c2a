"""Rerankers and multilingual embedders, against what sentence-transformers gives and with real clients."""

import contextlib
import json

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

from support import checkpoints, needs, retrieval, tiny_gguf
from support.binary import User
from support.checkpoints import MULTILINGUAL, RERANKER
from support.reference import RECORDED
from support.retrieval import DOCUMENTS, QUERY, TEXTS

EXPECTED = json.loads((RECORDED / "torch.json").read_text())
BEST_FIRST = list(np.argsort(EXPECTED["reranker"])[::-1])
CACHED = {"HF_HUB_CACHE": str(checkpoints.HUB_CACHE)}


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    checkpoints.real(RERANKER)
    with contextlib.closing(User(tmp_path_factory.mktemp("reranker"))) as user:
        yield user.serve(RERANKER, env=CACHED)


def scores(server, documents=DOCUMENTS, **fields):
    results = server.json("/v1/rerank", {"query": QUERY, "documents": documents} | fields)["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]


def vectors(server):
    return np.array([item["embedding"] for item in server.json("/v1/embeddings", {"input": TEXTS})["data"]])


def test_scores_are_those_of_sentence_transformers_alone_or_together(reranker):
    together = scores(reranker)
    assert together == pytest.approx(EXPECTED["reranker"], abs=0.03)
    assert [scores(reranker, [document])[0] for document in DOCUMENTS] == pytest.approx(together, abs=0.01)
    assert scores(reranker, raw_scores=False) == pytest.approx(1 / (1 + np.exp(-np.array(together))))


@pytest.mark.parametrize("route", ["/v1/rerank", "/rerank", "/reranking", "/v1/reranking"])
def test_the_best_come_first_and_a_cut_is_told_of(reranker, route):
    documents = [{"text": text} for text in DOCUMENTS]
    reply = reranker.json(
        route, {"query": QUERY, "documents": documents, "top_n": 2, "return_documents": True}
    )
    assert [(own["index"], own["document"]) for own in reply["results"]] == [
        (index, documents[index]) for index in BEST_FIRST[:2]
    ]
    assert reply["warnings"] == ["a query and a document were cut to the model's context of 512 tokens"]
    listed = reranker.json(route, {"query": QUERY, "texts": DOCUMENTS, "return_text": True})
    assert [own["text"] for own in listed] == [DOCUMENTS[index] for index in BEST_FIRST]


def test_a_separator_in_a_text_stays_text(reranker):
    def tokens(query):
        return reranker.json("/v1/rerank", {"query": query, "documents": ["b"]})["usage"]["total_tokens"]

    assert (tokens("a"), tokens("a [SEP]")) == (5, 8)


def test_coheres_clients_and_a_jina_client_rerank(reranker):
    needs.provide("rerankers")
    import cohere
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.postprocessor.jinaai_rerank import JinaRerank

    asked = {"model": RERANKER, "query": QUERY, "documents": DOCUMENTS, "top_n": 3}
    for kind in (cohere.Client, cohere.ClientV2):
        results = kind("none", base_url=f"http://{reranker.host}").rerank(**asked).results
        assert [result.index for result in results] == BEST_FIRST[:3]
    assert 1 > results[0].relevance_score > 0.99 and results[2].relevance_score > 0
    jina = JinaRerank(top_n=1, model=RERANKER, base_url=f"http://{reranker.host}/v1", api_key="none")
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in DOCUMENTS]
    assert [node.text for node in jina.postprocess_nodes(nodes, query_str=QUERY)] == [
        DOCUMENTS[BEST_FIRST[0]]
    ]


def test_what_cannot_be_ranked_is_refused_with_its_cause(reranker, server):
    good = {"query": QUERY, "documents": ["a"]}
    for served, route, body, cause in [
        (reranker, "/v1/rerank", good | {"documents": []}, "`documents` must be at least 1"),
        (reranker, "/v1/rerank", good | {"documents": ["a"] * 2049}, "limit is 2048"),
        (reranker, "/v1/rerank", {"query": "a" * 2**20, "documents": ["a"] * 9}, "once for each document"),
        (reranker, "/v1/rerank", good | {"documents": [{"image": "x"}]}, "an object with a `text`"),
        (reranker, "/v1/rerank", good | {"nctx": 3}, "no room"),
        (reranker, "/v1/embeddings", {"input": "a"}, "use `/v1/rerank`"),
        (reranker, "/v1/completions", {"prompt": "a"}, "use `/v1/rerank`"),
        (server, "/v1/rerank", good, "does not score documents"),
    ]:
        assert cause in served.refusal(route, body)["message"]
    assert [model["kind"] for model in reranker.json("/v1/library")["data"]] == ["reranker"]


def test_a_multilingual_embedder_has_its_tokenizers_tokens_and_the_reference_vectors(user):
    tokenizer = Tokenizer.from_file(str(checkpoints.real(MULTILINGUAL) / "tokenizer.json"))
    server = user.serve(MULTILINGUAL, env=CACHED)
    for text in TEXTS:
        ours = server.json("/tokenize", {"content": text, "add_special": True})["tokens"]
        assert ours == tokenizer.encode(text).ids
    assert min((vectors(server) * EXPECTED["multilingual"]).sum(axis=1)) > 0.999


def test_xlm_roberta_imports_as_an_embedder_and_as_a_reranker(user):
    embedder = user.serve(retrieval.xlm_roberta(user.home / "e", reranks=False))
    assert min((vectors(embedder) * EXPECTED["xlm_embedder"]).sum(axis=1)) > 0.999
    reranker = user.serve(retrieval.xlm_roberta(user.home / "r", reranks=True))
    assert scores(reranker) == pytest.approx(EXPECTED["xlm_reranker"], abs=0.003)


def test_a_reranker_that_names_no_pooling_is_known_by_its_classifier(user):
    user.run("pull", retrieval.xlm_roberta(user.home / "r", reranks=True))
    path = user.stored()["local/r:F16"]["path"]
    field = gguf.GGUFReader(path, "r+").fields["bert.pooling_type"]
    field.parts[1][-1] = ord("_")
    assert scores(user.serve(path)) == pytest.approx(EXPECTED["xlm_reranker"], abs=0.003)


def test_a_qwen3_reranker_is_asked_through_its_template(user):
    template = "<|turn|>q:{query}<|turn|>d:{document}</s>"
    path = tiny_gguf.write(
        user.home / "q.gguf",
        "qwen3",
        pooling=gguf.PoolingType.RANK,
        metadata={
            "tokenizer.chat_template.rerank": template,
            "qwen3.classifier.output_labels": ["yes", "no"],
        },
    )
    server = user.serve(path)
    reply = server.json("/v1/rerank", {"query": "ab", "documents": ["cde", "xyz"]})
    assert reply["usage"]["total_tokens"] == 2 * len("Tq:abTd:cdeS")
    assert 1 > reply["results"][0]["relevance_score"] > reply["results"][1]["relevance_score"] > 0
