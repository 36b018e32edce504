"""An ACP agent that does as it is told. A prompt is a JSON list of steps, each [name, *arguments].

The steps are the functions marked @step. Any other prompt, such as Carrel's request for an account,
is said back after "Told: ". Each prompt's texts are added to /workspace/prompts.
With --no-tools it never fetches its tools.
"""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time

STEPS = {}
ids = itertools.count(1)
writing = threading.Lock()
requests = queue.SimpleQueue()
shim = None
texts = []


def step(function):
    STEPS[function.__name__] = function
    return function


def send(stream, **message):
    with writing:
        stream.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        stream.flush()


def update(kind, **members):
    params = {"sessionId": "only", "update": {"sessionUpdate": kind, **members}}
    send(sys.stdout, method="session/update", params=params)


def ask_shim(method, *each_params):
    """Sends all the requests before it reads any answer."""
    asked = [next(ids) for _ in each_params]
    for number, params in zip(asked, each_params):
        send(shim.stdin, id=number, method=method, params=params)
    answers = {}
    while not all(number in answers for number in asked):
        message = json.loads(shim.stdout.readline())
        answers[message.get("id")] = message
    return [answers[number] for number in asked]


def fetch_tools(server):
    global shim
    argv = [server["command"], *server["args"]]
    shim = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    ask_shim("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})
    send(shim.stdin, method="notifications/initialized")
    ask_shim("tools/list", {})


@step
def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


@step
def sh(script):
    call = f"call-{next(ids)}"
    given = {"command": script}
    update("tool_call", toolCallId=call, title="shell", status="in_progress", rawInput=given)
    ran = subprocess.run(
        ["bash", "-c", script],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    status = "failed" if ran.returncode else "completed"
    update("tool_call_update", toolCallId=call, status=status, rawOutput=ran.stdout)


@step
def call(*calls):
    """Calls tools side by side, each given as [name, arguments], and says their results."""
    for answer in ask_shim("tools/call", *({"name": n, "arguments": a} for n, a in calls)):
        if "error" in answer:
            say(f"error: {answer['error']['message']}\n")
            continue
        words = " ".join(block["text"] for block in answer["result"]["content"])
        say(f"{'error' if answer['result'].get('isError') else 'result'}: {words}\n")


@step
def model(options):
    """Posts to `path`, and says the answer line by line. /workspace/answer gets it too."""
    import http.client

    variables = {
        "ANTHROPIC_API_KEY": ("ANTHROPIC_BASE_URL", "x-api-key", ""),
        "OPENAI_API_KEY": ("OPENAI_BASE_URL", "authorization", "Bearer "),
        "GEMINI_API_KEY": ("GOOGLE_GEMINI_BASE_URL", "x-goog-api-key", ""),
    }
    key = next(name for name in variables if name in os.environ)
    url, header, scheme = variables[key]
    body = {
        "model": os.environ.get("CARREL_MODEL"),
        "stream": options.get("stream", True),
        "stream_options": {"include_usage": True},
        "messages": [{"role": "user", "content": options.get("content", "\n".join(texts))}],
        **options.get("body", {}),
    }
    connection = http.client.HTTPConnection(os.environ[url].split("/")[2])
    headers = {header: scheme + options.get("key", os.environ[key])}
    connection.request("POST", options.get("path", "/v1/messages"), json.dumps(body), headers)
    if "hang_up_on" in options:
        wait(options["hang_up_on"])
        connection.close()
        return
    response = connection.getresponse()
    with open("/workspace/answer", "w", buffering=1) as kept:
        kept.write(f"{response.status}\n{response.headers}")
        try:
            for line in response:
                kept.write(line.decode())
                say(line.decode())
        except http.client.IncompleteRead:
            pass


@step
def wait(path):
    while not os.path.exists(path):
        time.sleep(0.01)


@step
def stop(reason):
    return reason


@step
def complain(text):
    print(text, file=sys.stderr, flush=True)


@step
def junk(line):
    print(line, flush=True)


@step
def flood():
    while True:
        os.write(1, b"x" * 2**20)


@step
def die(status):
    os._exit(status)


def answer_prompt(number):
    with open("/workspace/prompts", "a") as kept:
        kept.write(json.dumps(texts) + "\n")
    steps = json.loads(texts[-1]) if texts[-1].startswith("[") else [["say", "Told: " + texts[-1]]]
    reason = None
    for name, *arguments in steps:
        reason = STEPS[name](*arguments)
    send(sys.stdout, id=number, result={"stopReason": reason or "end_turn"})


def read_requests():
    """Runs on a thread of its own, so that a prompt can be cancelled while its steps run."""
    latest = None
    for line in sys.stdin:
        message = json.loads(line)
        if message["method"] == "session/cancel":
            send(sys.stdout, id=latest, result={"stopReason": "cancelled"})
        else:
            latest = message["id"]
            requests.put(message)
    die(0)


threading.Thread(target=read_requests, daemon=True).start()
while True:
    request = requests.get()
    method, params = request["method"], request["params"]
    if method == "initialize":
        send(sys.stdout, id=request["id"], result={"protocolVersion": 1})
    elif method == "session/new":
        if "--no-tools" not in sys.argv:
            (server,) = params["mcpServers"]
            fetch_tools(server)
        send(sys.stdout, id=request["id"], result={"sessionId": "only"})
    elif method == "session/prompt":
        texts = [block["text"] for block in params["prompt"]]
        answer_prompt(request["id"])
