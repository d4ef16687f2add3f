import json
import os
import threading
import traceback
from pathlib import Path

import pytest
import redis
from editions import FORMULA, bare, library, parse, plain, prose

from speado.errors import SpeadoError
from speado.formats.document import ReadOptions
from speado.pipeline.indexing import build_index
from speado.references import redis_store
from speado.references.index import ReferenceIndex, open_for_adding, open_index
from speado.references.redis_store import KEY
from speado.references.urls import PASSWORD_VARIABLE, redact
from speado.text.chunking import Chunking

pytestmark = pytest.mark.slow

CHAPTERS = library()
QUERY = parse(FORMULA, *bare("\n".join(chapter.text for chapter in CHAPTERS)).split("\n"), bare(prose(0, 50)))


@pytest.fixture
def client(redis_url):
    return redis.Redis.from_url(redis_url)


@pytest.fixture
def index(redis_url):
    open_for_adding(redis_url, Chunking()).add(CHAPTERS)
    return open_index(redis_url)


def refusal(pattern, call, *arguments):
    with pytest.raises(SpeadoError, match=pattern) as raised:
        call(*arguments)
    assert "sesame" not in "".join(traceback.format_exception(raised.value)) and "\n" not in str(raised.value)


def test_redis_and_memory_agree_whatever_the_order(redis_url, monkeypatch):
    monkeypatch.setattr(redis_store, "KEYS_A_COMMAND", 100)
    in_memory, in_redis = ReferenceIndex(), open_for_adding(redis_url, Chunking())
    assert in_memory.add(CHAPTERS) == in_redis.add(CHAPTERS[::-1])
    assert in_redis.fingerprint() == in_memory.fingerprint()
    assert plain(in_redis.look_up(QUERY)) == plain(in_memory.look_up(QUERY))
    assert in_redis.look_up(parse()).books == []
    assert "sesame" not in repr(in_redis) + repr(in_redis.store)


def test_adding_again_changes_nothing(index, client):
    before = client.hgetall(KEY)
    assert index.add(CHAPTERS).new_chunks == 0
    assert client.hgetall(KEY) == before


def test_an_add_that_was_cut_short_is_completed_by_another(index, client, redis_url, monkeypatch):
    whole = client.hgetall(KEY)
    client.flushall()
    index = open_for_adding(redis_url, Chunking())
    send = redis.Connection.send_packed_command

    def die_in_mid_command(connection, command, *arguments, **options):
        stream = b"".join(command)
        if b"EVAL" in stream:
            send(connection, [stream[: len(stream) // 2]])
            connection.read_response()
            connection.disconnect()
            raise KeyboardInterrupt
        send(connection, command, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(redis_store, "KEYS_A_COMMAND", 100)
        patch.setattr(redis.Connection, "send_packed_command", die_in_mid_command)
        index.add(CHAPTERS)
    assert 0 < index.store.totals().chunks < int(whole[b"chunks"])
    index.add(CHAPTERS)
    assert client.hgetall(KEY) == whole


def test_a_missing_or_empty_index_is_refused(redis_url):
    refusal("holds no references", open_index, redis_url)
    open_for_adding(redis_url, Chunking())
    refusal("holds no references", open_index, redis_url)


def test_other_parameters_are_refused(index, client, redis_url):
    refusal("built with --chunk-size 256 --chunk-overlap 128", open_for_adding, redis_url, Chunking(128, 64))
    stored = json.loads(client.hget(KEY, "parameters"))
    for change, pattern in [({"window": 9}, "window 9, not 16"), ({"format": 99}, "format 99")]:
        client.hset(KEY, "parameters", json.dumps(stored | change))
        refusal(pattern, open_index, redis_url)
        refusal(pattern, open_for_adding, redis_url, Chunking())
    client.hset(KEY, "parameters", "nonsense")
    refusal("damaged", open_index, redis_url)


def test_passwords(index, redis_url, monkeypatch):
    refusal("password", open_index, redact(redis_url))
    refusal("password", open_index, redis_url.replace("open-", "close-"))
    refusal("option", open_index, redis_url + "?colour=red")
    monkeypatch.setenv(PASSWORD_VARIABLE, "open-sesame")
    assert open_index(redact(redis_url)).fingerprint() == index.fingerprint()


def test_a_look_up_outlasts_a_restart(index, redis_server):
    expected = plain(index.look_up(QUERY))
    redis_server.kill()
    restart = threading.Timer(0.3, redis_server.start)
    restart.start()
    found = plain(index.look_up(QUERY))
    restart.join()
    assert found == expected


def test_a_lost_server_is_a_failure(index, redis_server, monkeypatch):
    monkeypatch.setattr(redis_store, "PAUSES", (0.01, 0.01))
    redis_server.kill()
    refusal("cannot be reached", index.look_up, QUERY)
    refusal("cannot be reached", index.add, CHAPTERS)
    refusal("cannot be reached", open_index, redis_server.url)


def test_a_server_that_comes_back_with_less_is_a_failure(index, client, redis_url):
    client.flushall()
    refusal("lost the index", index.look_up, QUERY)
    refusal("lost the index", index.add, CHAPTERS)
    open_for_adding(redis_url, Chunking()).add(CHAPTERS[:1])
    refusal("lost the index", index.look_up, QUERY)


def test_a_full_server_is_a_failure(index, client):
    client.config_set("maxmemory", 1)
    refusal("memory", index.add, library(7))


def test_the_command_indexes_small_inputs_without_ray_and_goes_past_a_bad_file(cli, redis_url, tmp_path):
    for chapter in CHAPTERS:
        (tmp_path / f"{chapter.book}.txt").write_text(chapter.text, "utf-8")
    (tmp_path / "raw.txt").write_text(bare(prose(0, 50)), "utf-8")
    expected = open_index(tmp_path)
    (tmp_path / "broken.xml").write_text("<TEI><text>", "utf-8")
    environment = os.environ | {PASSWORD_VARIABLE: "open-sesame", "PYTHONPROFILEIMPORTTIME": "1"}
    run = cli("index", tmp_path, tmp_path / "missing.txt", "--redis", redact(redis_url), env=environment)
    assert run.returncode == 1 and "7 of 9 inputs" in run.stdout and expected.fingerprint() in run.stdout
    assert all(word in run.stderr for word in ("broken.xml", "No such file", "raw.txt: it has no punctuated"))
    assert "sesame" not in run.stdout + run.stderr and "Traceback" not in run.stderr
    assert "speado.pipeline.indexing" in run.stderr and "ray.data" not in run.stderr
    assert plain(open_index(redis_url).look_up(QUERY)) == plain(expected.look_up(QUERY))


def test_the_job_is_idempotent_stops_without_redis_and_logs_no_password(ray_cluster, redis_url, client, tmp_path):
    import ray

    (tmp_path / os.fsdecode("論語.txt".encode("gbk"))).write_text(CHAPTERS[0].text, "utf-8")
    first, second = (build_index([str(tmp_path)], redis_url, Chunking(), ReadOptions(), "local") for _ in range(2))
    assert first.new_chunks == second.chunks > 0 and (second.new_chunks, second.fingerprint) == (0, first.fingerprint)

    inputs = [str(tmp_path), str(tmp_path / "missing.txt")]  # reported after the index is opened
    refusal("lost", build_index, inputs, redis_url, Chunking(), ReadOptions(), "local", lambda _: client.flushall())

    logs = Path(ray._private.worker._global_node.get_logs_dir_path())
    text = b"".join(file.read_bytes() for file in logs.rglob("*") if file.is_file())
    assert b"index_files" in text and b"sesame" not in text
