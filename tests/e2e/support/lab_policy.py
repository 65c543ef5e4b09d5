"""Short ways to write a network policy."""


def destination(text, **fields):
    if text.startswith("*."):
        kind = "wildcard_domain"
    elif text[0].isdigit():
        kind = "cidr" if "/" in text else "ip"
    else:
        kind = "domain"
    return {kind: text} | fields


def policy(*allow, deny=(), default="deny", intercept=False, exempt=(), credentials=()):
    """A destination is an object, or the text of one. Credentials turn interception on."""

    def objects(items):
        return [destination(item) if isinstance(item, str) else item for item in items]

    return {
        "egress": {"default_action": default, "allow": objects(allow), "deny": objects(deny)},
        "tls_interception": "on" if intercept or credentials else "off",
        "tls_interception_exemptions": list(exempt),
        "network_credential_rules": list(credentials),
    }


def credential(secret, host, *, methods=("*",), where=None, header="Authorization", **binding):
    """`where` adds to the rule's destination. The scheme is bearer unless `binding` has one."""
    bound = {"header_name": header, "credential_reference_id": secret.id, "scheme": "bearer"}
    return {
        "rule_id": f"{host}-{header}".lower(),
        "destination": {"exact_host": host} | (where or {}),
        "credential_header_bindings": [bound | binding],
        "supported_http_methods": list(methods),
    }
