"""Optimistic transactions: Redis commands that run atomically, and only if their preconditions hold.

Unlike WATCH, this needs one round trip and can depend on a hash field or on a stream's pending entries.
"""

import msgspec
from redis.asyncio import Redis

CommandArgument = str | bytes | int | float

# ARGV[1] is JSON. A number in it is an index into ARGV, which is how binary arguments are passed.
_SCRIPT_BODY = """
local function resolve_arguments(command)
  for i, argument in ipairs(command) do
    if type(argument) == 'number' then command[i] = ARGV[argument] end
  end
  return command
end
local preconditions, commands = unpack(cjson.decode(ARGV[1]))
for _, precondition in ipairs(preconditions) do
  local reply = redis.call(unpack(resolve_arguments(precondition), 2))
  if type(reply) == 'table' then reply = #reply end
  if tostring(reply or '') ~= precondition[1] then return 0 end
end
for _, command in ipairs(commands) do redis.call(unpack(resolve_arguments(command))) end
return 1
"""
# With a shebang, a server at maxmemory rejects the script before it starts, so it never runs partially.
_SCRIPT_BY_ALLOW_OOM = {
    False: "#!lua flags=no-cluster" + _SCRIPT_BODY,
    True: "#!lua flags=no-cluster,allow-oom" + _SCRIPT_BODY,
}


class Transaction:
    """Set `allow_oom` for writes that free memory or are bounded, which must also succeed at maxmemory."""

    def __init__(self, *, allow_oom: bool = False) -> None:
        self._script = _SCRIPT_BY_ALLOW_OOM[allow_oom]
        self._preconditions: list[list[str | int]] = []
        self._commands: list[list[str | int]] = []
        self._blobs: list[bytes] = []

    def add_precondition(self, expected_reply: CommandArgument | None, *command: CommandArgument) -> None:
        """Commit only if `command` returns `expected_reply`. An array reply is compared by its length."""
        self._preconditions.append(
            self._pack_command("" if expected_reply is None else expected_reply, *command)
        )

    def add_command(self, *command: CommandArgument) -> None:
        """Stage `command`. Lua limits it to a few thousand arguments."""
        self._commands.append(self._pack_command(*command))

    async def commit(self, client: Redis) -> bool:
        """Run the commands. Return False, with nothing changed, if a precondition fails."""
        payload = msgspec.json.encode([self._preconditions, self._commands])
        return bool(await client.execute_command("EVAL", self._script, 0, payload, *self._blobs))

    def _pack_command(self, *command: CommandArgument) -> list[str | int]:
        return [
            self._register_blob(argument) if isinstance(argument, bytes) else str(argument)
            for argument in command
        ]

    def _register_blob(self, blob: bytes) -> int:
        self._blobs.append(blob)
        return len(self._blobs) + 1
