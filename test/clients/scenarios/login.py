"""Versions and SASL."""

from kafka_servers import PASSWORD


def destinations(server):
    if server.version("ApiVersions") < 5:
        return
    cluster = server.call_in(2, "Metadata", Topics=[])["ClusterId"]
    software = {"ClientSoftwareName": "test", "ClientSoftwareVersion": "1"}
    for step, name, node in [
        ("any broker", None, -1),
        ("this broker", cluster, 1),
        ("another broker", cluster, 2),
        ("another cluster", "other", 1),
        ("only a cluster", cluster, -1),
        ("only a broker", None, 1),
    ]:
        client = server.connect()
        server.ask(client, "ApiVersions", {"ClusterId": name, "NodeId": node, **software})
        server.answers[step] = {"ErrorCode": client.answer()["ErrorCode"]}


def features(server):
    software = {"ClientSoftwareName": "test", "ClientSoftwareVersion": "1"}
    response = server.call(None, "ApiVersions", **software)
    for kind in ("SupportedFeatures", "FinalizedFeatures"):
        listed = {each["Name"]: each for each in response.get(kind, [])}
        for name in ("group.version", "transaction.version"):
            server.answers[f"{name} in {kind}"] = {"Is": name in listed, **listed.get(name, {})}
    server.answers["epoch"] = {"Known": response.get("FinalizedFeaturesEpoch", -1) >= 0}


def sasl(server):
    user = server.add_user("user")
    server.settle()

    def call(step, client, api, **fields):
        server.ask(client, api, fields)
        server.answer(client, step)

    def start(step, token):
        client = server.connect(sasl=True)
        client.handshake("SCRAM-SHA-256")
        call(step, client, "SaslAuthenticate", AuthBytes=token)

    call("handshake", server.connect(sasl=True), "SaslHandshake", Mechanism="SCRAM-SHA-256")
    call("an unknown mechanism", server.connect(sasl=True), "SaslHandshake", Mechanism="GSSAPI")
    start("a malformed token", b"nonsense")
    start("an empty token", b"")
    for step, name, password in [
        ("log in", user, PASSWORD),
        ("a wrong password", user, "wrong"),
        ("an unknown user", "nobody", PASSWORD),
    ]:
        response = server.connect(sasl=True).login(name, password)
        server.answers[step] = {"ErrorCode": response.error_code}
    with server.acting_as(user):
        server.call("authenticate when logged in", "SaslAuthenticate", AuthBytes=b"")


SCENARIOS = [destinations, features, sasl]

KNOWN_DIFFERENCES = {}
