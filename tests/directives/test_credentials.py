import json

import pytest

from directives.credentials import masked, masked_text, refuse_credentials
from directives.errors import InputError

SECRET = "Zq81mNv7Lw0Ty5Rb"
SHAPED = "sk-proj-" + "Zq81mNv7Lw0Ty5Rb2Hd9"
HOLDING = [
    {"params": {"api_key": SECRET}},
    {"params": {"apiKey": SECRET}},
    {"params": {"aws_secret_access_key": SECRET}},
    {"params": {"azure_ad_token": SECRET}},
    {"params": {"vertex_credentials": {"private": SECRET}}},
    {"params": {"extra_headers": {"Authorization": f"Bearer {SECRET}"}}},
    {"params": {"extra_headers": {"Helicone-Auth": SECRET}}},
    {"params": {"extra_headers": {"Ocp-Apim-Subscription-Key": SECRET}}},
    {"params": {"fallbacks": [{"model": "m", "api_key": SECRET}]}},
    {"params": {"api_base": f"https://me:{SECRET}@gateway.test"}},
    {"params": {"user": SHAPED}},
    {"base_url": f"https://gateway.test/v1?api-version=1&api-key={SECRET}"},
    {"base_url": f"https://gateway.test/v1?key={SECRET}"},
    {"base_url": f"https://gateway.test/v1?code={SECRET}"},
    {"base_url": f"https://{SECRET}@gateway.test/v1"},
    {"base_url": f"https://gateway.test/{SHAPED}/v1"},
    {"api_key_env": f"gsk_{SECRET}"},
    {"command": ["agent", "--api-key", SECRET]},
    {"command": ["agent", f"--token={SECRET}"]},
    {"command": ["env", f"OPENAI_API_KEY={SECRET}", "agent"]},
    {"command": ["curl", "-H", f"Authorization: Bearer {SECRET}"]},
    {"command": ["curl", "-H", f"x-api-key: {SECRET}"]},
    {"command": ["curl", "-u", f"me:{SECRET}"]},
    {"command": ["agent", "--config", json.dumps({"apiKey": SECRET})]},
    {"command": f"agent --db postgresql://me:{SECRET}@db.test/tickets"},
]
HARMLESS = [
    {"params": {"api_key": "env:MY_KEY", "extra_headers": {"Authorization": "Bearer env:MY_KEY"}}},
    {"params": {"api_key": "EMPTY"}},
    {"params": {"prompt_cache_key": "router-v2", "eos_token": "</s>", "min_tokens": 4}},
    {"params": {"stop": ["password: "], "extra_headers": {"X-Title": "Tickets"}}},
    {"response_format": {"schema": {"params": {"password": {"type": "string"}}}}},
    {"base_url": "https://gateway.test/v1?api-version=2026-01-01&api-key=env:MY_KEY"},
    {"command": ["agent", "--key", "answer", "--api-key-file", "key.txt", "--no-auth", "a.py"]},
    {"command": ["sh", "-c", 'curl -H "Authorization: Bearer $MY_KEY" -u me:$PASS']},
    {"command": ["docker", "run", "-u", "1000:1000", "task-runner-0123456789abcdef"]},
    {"command": ["python", "-u", "agent.py", "--max-tokens", "500"]},
]


@pytest.mark.parametrize("section", HOLDING, ids=str)
def test_a_credential_is_refused_unquoted_and_masked_where_it_was_stored(section):
    with pytest.raises(InputError, match=r"model\.\S+ holds a credential") as caught:
        refuse_credentials({"model": section})
    assert SECRET not in str(caught.value)
    assert SECRET not in json.dumps(masked({"base": {"settings": {"model": section}}}))


@pytest.mark.parametrize("section", HARMLESS, ids=str)
def test_other_settings_pass_and_are_stored_as_they_are(section):
    refuse_credentials({"model": section})
    assert masked({"model": section}) == {"model": section}


def test_prompts_and_rows_may_speak_of_passwords():
    words = f"Flag a leak such as password={SECRET} or {SHAPED}."
    refuse_credentials({"base": {"text": words}, "data": {"path": [{"command": words}]}})
    assert masked({"texts": {"command": words}}) == {"texts": {"command": words}}


def test_a_key_from_the_environment_is_known_under_any_name(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", SECRET)
    monkeypatch.setenv("CACHE_KEY", "router-v2")
    refuse_credentials({"name": "router-v2"})
    with pytest.raises(InputError, match=r"model\.params\.user holds"):
        refuse_credentials({"model": {"params": {"user": SECRET}}})


def test_a_message_keeps_all_but_the_credential():
    assert masked_text(f"http://me:{SECRET}@a.test/?v=1&token={SECRET} is down") == (
        "http://[key]@a.test/?v=1&token=[key] is down"
    )
