"""Access control: which secret each group of routes needs."""

from dataclasses import dataclass
from hmac import compare_digest

from starlette.exceptions import HTTPException
from starlette.types import Scope

from app.settings import Settings


@dataclass(frozen=True)
class Rule:
    """The secrets that open a route. A refusal asks for the first; the others pass too."""

    secrets: tuple[str, ...]
    open_unless_set: bool = False


SCORE = Rule(("api_key", "admin_token"), open_unless_set=True)
READ_MODEL = Rule(("api_key", "admin_token", "review_token"), open_unless_set=True)
REVIEW = Rule(("admin_token", "review_token"))
ADMIN = Rule(("admin_token",))


class Access:
    """Checks a request's bearer token against the secrets that are set."""

    def __init__(self, settings: Settings) -> None:
        # A secret read from a file often ends in a line break, which no header could carry.
        self._secrets = {
            name: secret.get_secret_value().strip().encode()
            for name in READ_MODEL.secrets
            if (secret := getattr(settings, name)) is not None
        }

    def is_open(self, rule: Rule) -> bool:
        return rule.open_unless_set and rule.secrets[0] not in self._secrets

    def scoring_header(self) -> bytes | None:
        """The usual form of the `Authorization` header that may score, if one is needed."""
        return None if self.is_open(SCORE) else b"Bearer " + self._secrets["api_key"]

    def check(self, rule: Rule, scope: Scope) -> None:
        if self.is_open(rule):
            return
        held = self.held(scope)
        if not held.isdisjoint(rule.secrets):
            return
        variable = f"FRAUDSCORE_{rule.secrets[0].upper()}"
        if self._secrets.keys().isdisjoint(rule.secrets):
            raise HTTPException(
                403, f"this route is off; start the service with {variable} set to turn it on"
            )
        if held:
            raise HTTPException(403, f"this token may not use this route, which needs {variable}")
        raise HTTPException(
            401,
            f"send `Authorization: Bearer` with the value of {variable}",
            {"WWW-Authenticate": "Bearer"},
        )

    def held(self, scope: Scope) -> set[str]:
        """The names of the secrets that the request's token matches."""
        for name, value in scope["headers"]:
            if (
                name == b"authorization"
                and value[:7].lower() == b"bearer "
                and (token := value[7:].strip())
            ):
                return {
                    name for name, secret in self._secrets.items() if compare_digest(token, secret)
                }
        return set()
