"""All contexts: those that clients made, and each language's default one."""

import os
from pathlib import Path

from .context import Context
from .errors import KernelDied, Refusal
from .languages import Language, Variables

CREATED_MAX = 16


class Contexts:
    def __init__(self, folder: Path, home: Path) -> None:
        self._folder = folder
        self._home = home
        self._defaults: dict[str, Context] = {}  # by language
        self._created: list[Context] = []

    def all(self) -> list[Context]:
        return [*self._defaults.values(), *self._created]

    def find(self, context_id: str) -> Context:
        for context in self.all():
            if context.id == context_id:
                return context
        raise Refusal(404, f"the context {context_id[:64]!a} was not found")

    def default(self, language: Language) -> Context:
        if language.name not in self._defaults:
            self._defaults[language.name] = Context(language, self._home, self._folder)
        return self._defaults[language.name]

    async def create(self, language: Language, cwd: str, sandbox: Variables) -> Context:
        if len(self._created) >= CREATED_MAX:
            raise Refusal(429, f"there are already {CREATED_MAX} contexts: remove one")
        path = self._home / ("." + cwd[1:] if cwd == "~" or cwd.startswith("~/") else cwd)
        if not os.path.isdir(path) or not os.access(path, os.X_OK):
            raise Refusal(400, f"cwd {cwd[:256]!a} is not a folder that the user can enter")
        context = Context(language, path, self._folder)
        self._created.append(context)
        try:
            await context.restart(sandbox)
        except KernelDied:
            await self.remove(context)
            raise
        return context

    async def remove(self, context: Context) -> None:
        self._created = [each for each in self._created if each is not context]
        self._defaults = {key: each for key, each in self._defaults.items() if each is not context}
        await context.remove()

    async def close(self) -> None:
        for context in self.all():
            await self.remove(context)
