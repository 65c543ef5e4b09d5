"""Policies and secrets for tests that let nothing out."""

from .client import new_key

SECRETS = "/v1/credential-references"


def allowing(*domains, **fields):
    """A policy in its normal form."""
    egress = {"default_action": "deny", "allow": [{"domain": name} for name in domains], "deny": []}
    return {"version": "v1", "egress": egress} | fields


def sending(reference, host):
    """A policy with a credential rule, which does not allow its host."""
    rule = {
        "rule_id": "key",
        "destination": {"exact_host": host, "port": 443},
        "credential_header_bindings": [
            {"header_name": "X-Key", "credential_reference_id": reference}
        ],
        "supported_http_methods": ["GET"],
    }
    return allowing(tls_interception="on", network_credential_rules=[rule])


def patch_policy(sandbox, policy, **options):
    """The Response. A `policy` of None goes back to the default."""
    change = {"mode": "set", "policy": policy} if policy else {"mode": "inherit_template_default"}
    body = {"network_policy": change}
    return sandbox.api.request("PATCH", sandbox.path, body, **{"key": True} | options)


def set_policy(sandbox, policy):
    return sandbox.api.succeed(patch_policy(sandbox, policy).expect(202))


def secret_body(**fields):
    return {"provider": "local", "request_id": new_key(), "value": new_key()} | fields
