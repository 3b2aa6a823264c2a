"""Responses that are kept, and that later requests go on from."""

import openai
import pytest


def create(server, client=None, **fields):
    fields = {"model": "", "temperature": 0, "max_output_tokens": 40} | fields
    return (client or server.client).responses.create(**fields)


def test_a_conversation_goes_on_from_a_stored_response_as_if_it_were_sent_whole(agent):
    told = "The ship is called Quillon. Say hello."
    with agent.client.responses.stream(
        model="", input=told, temperature=0, instructions="Be terse."
    ) as stream:
        first = stream.get_final_response()
    second = create(agent, input="What is the ship called?", previous_response_id=first.id)
    assert "Quillon" in second.output_text and second.previous_response_id == first.id

    def turns(reply):
        return [
            {"role": "user", "content": told},
            reply,
            {"role": "user", "content": "What is the ship called?"},
        ]

    for reply in (
        {"role": "assistant", "content": first.output_text},
        {"type": "item_reference", "id": first.output[0].id},
    ):
        assert create(agent, input=turns(reply)).usage.input_tokens == second.usage.input_tokens

    assert agent.client.responses.retrieve(second.id) == second
    listed = agent.json(f"/v1/responses/{second.id}/input_items?order=asc&limit=2")
    assert [item["role"] for item in listed["data"]] == ["user", "assistant"] and listed["has_more"]
    rest = agent.json(f"/v1/responses/{second.id}/input_items?order=asc&after={listed['last_id']}")
    assert [item["content"][0]["text"] for item in rest["data"]] == ["What is the ship called?"]

    agent.client.responses.delete(first.id)
    with pytest.raises(openai.NotFoundError):
        agent.client.responses.retrieve(first.id)
    assert (
        "Quillon" in create(agent, input="Which ship was that?", previous_response_id=second.id).output_text
    )


def test_a_response_is_private_to_its_key_and_is_not_kept_if_that_is_declined(agent):
    kept, declined = (
        create(agent, input="Hello", store=store, max_output_tokens=1) for store in (True, False)
    )
    stranger = agent.client.with_options(api_key="other")
    for client, response in [(stranger, kept), (agent.client, declined)]:
        for method in (client.responses.retrieve, client.responses.delete):
            with pytest.raises(openai.NotFoundError):
                method(response.id)
        reference = [{"type": "item_reference", "id": response.output[0].id}]
        for fields in ({"input": "Hi", "previous_response_id": response.id}, {"input": reference}):
            with pytest.raises(openai.BadRequestError, match="not stored for this key"):
                create(agent, client, **fields)
    assert agent.client.responses.retrieve(kept.id).id == kept.id


def test_the_oldest_responses_make_room_and_one_that_cannot_fit_says_so(user, tiny):
    server = user.serve(tiny, "--response-memory", "8KiB")
    ids = [create(server, input="hi", max_output_tokens=1).id for _ in range(12)]
    assert [server.request("GET", f"/v1/responses/{id_}").status for id_ in (ids[0], ids[-1])] == [404, 200]
    large = server.json(
        "/v1/responses", {"input": "hi", "max_output_tokens": 1, "metadata": {"a": "x" * 9000}}
    )
    assert not large["store"] and "--response-memory" in large["warnings"][0]


@pytest.mark.parametrize("stream", [False, True])
def test_a_custom_tool_is_called_with_text_that_fits_its_pattern_and_gets_its_result(agent, stream):
    code = {"type": "grammar", "syntax": "regex", "definition": "[A-Z]{3}"}
    tools = [
        {
            "type": "custom",
            "name": "delays",
            "description": "Look up an airport's delays by its code",
            "format": code,
        }
    ]
    fields = {
        "model": "",
        "temperature": 0,
        "tools": [*tools, {"type": "web_search"}],
        "input": "Any delays at LHR?",
    }
    if stream:
        *events, last = agent.client.responses.create(stream=True, **fields)
        assert [event.delta for event in events if event.type == "response.custom_tool_call_input.delta"] == [
            "LHR"
        ]
        first = last.response
    else:
        first = agent.client.responses.create(**fields)
    (call,) = first.output
    assert (call.type, call.name, call.input) == ("custom_tool_call", "delays", "LHR")
    assert "web_search" in first.warnings[0]
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "45 minutes"}
    assert "45" in create(agent, tools=tools, input=[result], previous_response_id=first.id).output_text
