"""A hub's refusals and Hugging Face's variables, each treated as Hugging Face's own client treats it."""

import huggingface_hub
import pytest

from support.hub import COMMIT

FILES = {"m-Q4_0.gguf": b"weights"}


@pytest.fixture(autouse=True)
def stocked(hub):
    hub.add("org/repo", FILES)


def test_a_busy_hub_is_waited_for_as_it_asks_and_then_given_up(user, hub):
    hub.refusals += [(429, {"RateLimit": '"api";r=0;t=0'}), (503, {}), None, (502, {"Retry-After": 0})]
    user.run("pull", "org/repo")
    assert not hub.refusals and len(hub.downloads()) == 1
    hub.refusals += [(500, {"Retry-After": 0})] * 7
    assert "500 for org/other, and it did so 6 times in a row" in user.fail("pull", "org/other")
    hub.refusals[:] = [(429, {"Retry-After": 7200})]
    assert "a wait of 2h" in user.fail("pull", "org/other")


@pytest.mark.parametrize(
    ("status", "headers", "theirs", "ours"),
    [
        (403, {"X-Error-Code": "GatedRepo"}, "GatedRepoError", "accept its licence on its page"),
        (401, {"X-Error-Code": "RepoNotFound"}, "RepositoryNotFoundError", "no such repository"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "RevisionNotFoundError", "on its main branch"),
        (
            403,
            {"X-Error-Message": "Access to this resource is disabled."},
            "DisabledRepoError",
            "is disabled",
        ),
    ],
)
def test_a_refusal_is_told_apart(user, hub, status, headers, theirs, ours):
    hub.refusals += [(status, headers)] * 2
    with pytest.raises(getattr(huggingface_hub.errors, theirs)):
        huggingface_hub.HfApi(hub.url, token=False).model_info("org/repo")
    assert ours in user.fail("pull", "org/repo")


def test_an_expired_token_does_not_keep_a_public_model_away(user, hub):
    hub.refusals.append((401, {"X-Error-Message": "Invalid credentials in Authorization header"}))
    user.run("pull", "org/repo", env={"HF_TOKEN": "stale"})
    assert ["authorization" in request.headers for request in hub.requests] == [True, False, False, False]


@pytest.mark.parametrize("variable", ["HUGGING_FACE_HUB_TOKEN", "GENIEX_HFTOKEN"])
def test_a_token_is_read_from_the_other_variables_unless_that_is_turned_off(user, hub, variable):
    hub.token = user.env[variable] = "secret"
    assert "401" in user.fail("pull", "org/repo", env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"})
    assert "org/repo:Q4_0" in user.run("pull", "org/repo")


def test_offline_only_what_is_on_disk_is_used(user, hub):
    snapshot = user.home / f"old/models--org--cached/snapshots/{COMMIT}"
    snapshot.mkdir(parents=True)
    (snapshot / "m-Q8_0.gguf").write_text("weights")
    offline = {"HF_HUB_OFFLINE": "True", "HUGGINGFACE_HUB_CACHE": str(user.home / "old")}
    assert "org/cached:Q8_0" in user.run("pull", "org/cached", env=offline)
    assert "HF_HUB_OFFLINE forbids" in user.fail("pull", "org/repo", env=offline) and not hub.requests
    user.run("pull", "org/repo", env={"HF_HUB_OFFLINE": "0"})
