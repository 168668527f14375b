"""The server on a loopback port, and its page and the report in a real browser."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import record_folder, running, sound, write

from asd.deploy import server
from asd.deploy.server import create_app

NAME = "<img src=x onerror=alert(1)>.wav"


@pytest.fixture
def client(detector):
    with running(create_app(detector, max_bytes=200_000, workers=3)) as client:
        yield client


def upload(path):
    return {"file": (Path(path).name, Path(path).read_bytes())}


def test_concurrent_clients_get_the_detectors_answers(client, detector):
    paths = [*record_folder("new", range(100, 104)).iterdir(), write("a.flac", sound(0, "leak")), Path("bad.wav")]
    paths[-1].write_text("no audio")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: client.post("/score", files=upload(path)), paths * 5))
    for path, answer in zip(paths * 5, answers, strict=True):
        if path.stem == "bad":
            assert (answer.status_code, answer.json()["detail"][:18]) == (422, "bad.wav: not audio")
        else:
            assert answer.json() == vars(detector.score(path))


def test_as_many_clips_are_scored_at_once_as_there_are_workers(client, monkeypatch):
    together, threads, predict = threading.Barrier(3, timeout=60), set(), server.predict

    def in_company(*arguments):
        threads.add(threading.get_ident())
        together.wait()
        return predict(*arguments)

    monkeypatch.setattr(server, "predict", in_company)
    files = upload(write("a.wav", sound(100)))
    with ThreadPoolExecutor(9) as pool:
        assert set(pool.map(lambda _: client.post("/score", files=files).status_code, range(9))) == {200}
    assert len(threads) == 3


def test_an_upload_waits_for_room_and_a_stalled_one_gives_it_up(detector, monkeypatch):
    monkeypatch.setattr(server, "MAX_UPLOADS", 1)
    monkeypatch.setattr(server, "_STALLED", 1)
    head = "POST /score HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\nexpect: 100-continue\r\n"
    with running(create_app(detector)) as client, socket.create_connection(("127.0.0.1", client.base_url.port)) as slow:
        slow.sendall(f"{head}content-type: multipart/form-data; boundary=x\r\n\r\n".encode())
        assert b" 100 " in slow.recv(999)  # it has the place
        assert client.post("/score", files=upload(write("a.wav", sound(100)))).status_code == 200
        assert b" 408 " in slow.recv(999, socket.MSG_DONTWAIT)


def test_health_and_docs(client):
    assert client.get("/health").json() == {"status": "ok"}
    assert "/score" in client.get("/openapi.json").json()["paths"]
    assert "POST /score" in client.get("/docs").text


def test_large_uploads_are_refused_with_or_without_a_length(client):
    request = client.build_request("POST", "/score", files=upload(write("big.wav", sound(0, seconds=7))))
    assert client.send(request).status_code == 413
    headers = {"content-type": request.headers["content-type"]}
    assert client.post("/score", content=iter([request.read()]), headers=headers).status_code == 413


def test_only_loopback_is_served_without_a_token(cli, client, saved, detector):
    assert "ASD_TOKEN" in cli("serve", saved, "--host", "0.0.0.0", status=1).err
    assert client.get("/health", headers={"host": "rebound.example"}).status_code == 403
    with running(create_app(detector, token="secret")) as guarded:
        for token, status in ("wrong", 401), ("secret", 200):
            headers = {"authorization": f"Bearer {token}"}
            assert guarded.post("/score", files=upload(write("a.wav", sound(0))), headers=headers).status_code == status


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("dialog", lambda dialog: page.problems.append(dialog.dismiss()))
        yield page
        assert not page.problems


@pytest.mark.slow
def test_dropping_a_file_shows_the_verdict_and_the_picture(client, page):
    page.goto(str(client.base_url))
    content = list(write("a.wav", sound(100, "impacts")).read_bytes())
    make = "([n, b]) => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(b)], n)); return d }"
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(make, [NAME, content])})
    page.wait_for_selector("#picture:visible", timeout=120_000)
    assert page.inner_text("#verdict") == f"{NAME} sounds anomalous"
    page.screenshot(path="page.png")
    Path("bad.wav").write_text("no audio")
    page.set_input_files("#file", "bad.wav")
    page.wait_for_selector("text=No verdict: bad.wav")
    assert not page.is_visible("#picture")


@pytest.mark.slow
def test_the_report_is_self_contained_and_plays(cli, saved, page):
    record_folder("pump/normal", range(100, 105))
    write(f"pump/abnormal/{NAME}", sound(100, "impacts"))
    cli("report", saved, "pump", "--top", 2)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path("report.html").absolute().as_uri())
    assert NAME in page.inner_text("article")
    assert "Official score 100.0" in page.inner_text("h2")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
    page.click("h1")
    play = "async () => { const a = document.querySelector('audio'); await a.play(); return a.duration }"
    assert page.evaluate(play) == pytest.approx(2)
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
