-- One shared limit, in the hash KEYS[1]. doc.go describes the protocol, and docs/cluster.md the fields.
--
--   set FIELD VALUE    An empty value removes the field.
--   get                Changes nothing.
--   lease NODE SERIAL CONFIGURED DEMAND "WANT HELD AHEAD USING [EPOCH RATE]"
--   leave NODE SERIAL CONFIGURED DEMAND "WANT HELD AHEAD USING"
--
-- A negative DEMAND is unlimited, and a negative WANT gives bytes back. HELD is what the node has in hand. AHEAD is how
-- much longer than BURST its lease has to last. USING is the part of the rate at which it spends its reservation. RATE
-- is the stored rate that the node saw when the key had that EPOCH. They share one argument because a server answers a
-- longer command with a protocol error, and not with NOAUTH.
--
-- The first release's script may run on the same key, so each field keeps the meaning that it has there.
-- Lua's numbers are doubles, so rates stay in the strings they came in. Times are microseconds, exact until 2255.
local VERSION = '1'
local UNLIMITED = '9223372036854775807'
local SECOND = 1000000
local BURST, PLAN_EVERY, NODE_LIFE, KEY_LIFE = 100000, 25000, 400000, 60 * SECOND

local key, operation, node = KEYS[1], ARGV[1], 'node:' .. (ARGV[2] or '')
local version, set_rate, paused, epoch, was_reset,
  at, clock, tokens, debt_rate, summed, least, part, nodes, reserved, stored = unpack(redis.call('HMGET', key,
  'version', 'rate', 'paused', 'epoch', 'reset',
  'at', 'clock', 'tokens', 'debt_rate', 'summed', 'least', 'part', 'nodes', 'reserved', node))

if not version and redis.call('EXISTS', key) == 1 then
  return redis.error_reply('THROTTLE the key holds a hash that is not a limit; choose another name')
elseif version and version ~= VERSION then
  return redis.error_reply('THROTTLE the key has format version ' .. string.format('%.20s', version) ..
    ', and this release knows only ' .. VERSION .. '; upgrade, or choose another name')
end

local function parse_demand(text)
  return tonumber(text) < 0 and math.huge or tonumber(text)
end

local function keep_or_expire(has_settings, life)
  if has_settings then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, math.ceil(life / 1000))
  end
end

-- write runs a command on the key, and returns its error, if any. Before Redis 7 that starts with a place in the script,
-- which is removed here: a client drops its connection to a former master only if the error starts with READONLY.
local function write(command, ...)
  local result = redis.pcall(command, key, ...)
  if type(result) == 'table' and result.err then
    return {err = string.match(result.err, '^@user_script: %d+: %-(.*)') or result.err}
  end
end

if operation == 'set' then
  local failure
  if ARGV[3] == '' then
    failure = write('HDEL', ARGV[2]) -- which a server that is out of memory still allows
  else
    failure = write('HSET', 'version', VERSION, ARGV[2], ARGV[3])
  end
  if failure then
    return failure
  elseif ARGV[2] == 'rate' and ARGV[3] == '' then
    write('HSET', 'version', VERSION, 'reset', 1) -- so that no node restores the rate; the reset stands if this fails
  end
  keep_or_expire(redis.call('HEXISTS', key, 'rate') + redis.call('HEXISTS', key, 'paused') > 0, KEY_LIFE)
  return 'OK'
end

if set_rate and not string.find(set_rate, '^[1-9]%d*$') then
  return redis.error_reply('THROTTLE the stored rate is not a positive whole number; set it anew')
end

-- The bucket's own clock stands still when the server's steps back.
local time = redis.call('TIME')
local now = time[1] * SECOND + time[2]
local elapsed = math.max(0, now - (tonumber(at) or now))
clock = (tonumber(clock) or 0) + elapsed

-- lower returns the lower of two rates, of which the first may be missing.
local function lower(a, b)
  return a and tonumber(a) <= tonumber(b) and a or b
end

-- read_others reads the records of the other nodes. For those that have not expired, it returns their demands, their
-- lowest configured rate and the sum of their reservations. It also returns the fields of the expired ones, and the
-- highest configured rate that is a limit.
local function read_others()
  local fields, demands, lowest, sum, expired, highest = redis.call('HGETALL', key), {}, nil, 0, {}, '0'
  for i = 1, #fields, 2 do
    if fields[i] ~= node and string.sub(fields[i], 1, 5) == 'node:' then
      local seen, its_rate, its_demand, its_part = string.match(fields[i + 1], '^(%S+) %S+ (%S+) (%S+) %S+ ?(%S*)')
      if clock - tonumber(seen) > NODE_LIFE then
        expired[#expired + 1] = fields[i]
      else
        demands[#demands + 1] = parse_demand(its_demand)
        lowest, sum = lower(lowest, its_rate), sum + (tonumber(its_part) or 0)
        highest = its_rate ~= UNLIMITED and tonumber(its_rate) > tonumber(highest) and its_rate or highest
      end
    end
  end
  return demands, lowest, sum, expired, highest
end

local function reply(grant, rate_text, pace)
  return string.format('%.0f %s %.17g %d %d %d %.17g',
    grant, rate_text, part, nodes, set_rate and 1 or 0, paused and 1 or 0, pace)
end

if operation == 'get' then
  local demands, lowest, _, _, highest = read_others()
  part, nodes = 0, #demands
  return reply(0, set_rate or lowest or '0', 0) .. ' highest=' .. highest
end

local serial, configured, demand = tonumber(ARGV[3]), ARGV[4], ARGV[5]
local want, held, ahead, using, known_epoch, known_rate =
  string.match(ARGV[6], '^(%S+) ?(%S*) ?(%S*) ?(%S*) ?(%S*) ?(%S*)')
want, held, ahead, using = tonumber(want), tonumber(held) or 0, tonumber(ahead) or 0, tonumber(using) or 0
local leaving, wanted_rate = operation == 'leave', parse_demand(demand)

local last_serial, last_grant, last_part, last_advance, last_call =
  string.match(stored or '', '^%S+ (%S+) %S+ %S+ (%S+) ?(%S*) ?(%S*) ?(%S*)')
last_serial, last_part, last_advance = tonumber(last_serial), tonumber(last_part) or 0, tonumber(last_advance) or 0

-- The client sends a call again when its reply is lost. That gets the same grant, and moves no bytes a second time.
local replayed = 0
if last_serial and serial < last_serial then
  return leaving and reply(0, configured, 0) or redis.error_reply('TRYAGAIN a later call of this node came first')
elseif serial == last_serial then
  want, replayed = 0, tonumber(last_grant)
elseif not last_serial then
  want = math.max(0, want) -- what it would give back has expired
end

-- A rate that is missing from the key on which the node saw it was reset. On a new key, the server has lost it.
local restoring = known_rate ~= '' and known_epoch ~= epoch and not set_rate and not was_reset
if restoring then
  set_rate = known_rate
end

reserved = tonumber(reserved) or 0
local unreserved, reserved_by_others = math.max(0, 1 - reserved), math.max(0, reserved - last_part)

-- The plan divides the rate by max-min fairness: light nodes get their demand, and each other node gets `part` of the
-- rate. That reads every record, so it is done once in PLAN_EVERY and when a node leaves, and not for each call.
local replanning, expired = leaving or restoring or not summed or clock - tonumber(summed) >= PLAN_EVERY, {}
if replanning then
  local demands
  demands, least, reserved_by_others, expired = read_others()
  if not leaving or #demands == 0 then
    demands[#demands + 1], least = wanted_rate, lower(least, configured)
  end
  table.sort(demands)
  local rate, left, i = tonumber(set_rate or least), 1, 1
  nodes = #demands
  while i < nodes and demands[i] / rate < left / (nodes - i + 1) do
    left, i = left - demands[i] / rate, i + 1
  end
  part, summed = left / (nodes - i + 1), clock
end
part = tonumber(part)

local rate_text = set_rate or lower(least, configured)
local rate = tonumber(rate_text)
local function bytes_in(duration) return rate * duration / SECOND end
local burst = math.max(2, bytes_in(BURST))

-- The node may spend at its share. Its reservation stays higher until it confirms that it has slowed down.
local share = ahead > 0 and math.max(0, math.min(part, 1 - reserved_by_others, wanted_rate / rate)) or 0
local reservation = math.max(share, math.min(last_part, using))

-- A node that lowers its reservation can leave the bucket in debt. When the rate falls, the debt falls with it, so that
-- it takes no longer to pay. Otherwise one second's debt at 1 GB/s would stop all nodes for 1,000 s at 1 MB/s.
tokens = tonumber(tokens) or burst
if tokens < 0 and debt_rate then
  tokens = tokens * math.min(1, rate / tonumber(debt_rate))
end

-- The bucket fills at the part of the rate that nobody has reserved. A node with a reservation adds what that has earned
-- since its last call, and an advance for the time that it is ahead, less the advance that it had before.
local advance = reservation * ahead
local deposit = bytes_in(advance - last_advance)
if not paused then
  tokens = tokens + bytes_in(unreserved * elapsed)
  deposit = deposit + bytes_in(last_part * (clock - (tonumber(last_call) or clock)))
end
local before = math.min(burst, tokens)
tokens = before + deposit - math.min(0, want)

-- The grant fills the node's lease at most. It takes no more than the node's part of the bucket, plus its deposit.
local lease = bytes_in(BURST + ahead)
local room = math.min(math.max(2, lease * part) - held, math.max(2, burst * part) + math.max(0, deposit))
local grant = math.floor(math.max(0, math.min(want, tokens, room)))

-- What the node leaves of its deposit lowers its advance first. Others could otherwise spend it while the node is still
-- spending what it has.
local unused = math.max(0, math.min(tokens - grant - before, bytes_in(advance)))
tokens, advance = math.min(burst, tokens - grant - unused), advance - unused / rate * SECOND

-- A busy node with a reservation is paced at its share, or faster if it holds enough bytes for a whole lease of that.
local pace = part
if ahead > 0 and wanted_rate == math.huge then
  pace = math.min(part, math.max(share, (held + grant + replayed) / lease))
end

-- A record that has to live longer is dated in the future, which the first release's script honours too.
local record = string.format('%.0f %.0f %s %s %.0f %.9g %.0f %.0f',
  clock + 2 * ahead, serial, configured, demand, grant + replayed, reservation, advance, clock)
local changes = {'at', now, 'clock', clock, 'tokens', tokens, 'reserved', reserved_by_others + reservation, node, record}
if tokens < 0 then
  changes = {'debt_rate', rate_text, unpack(changes)}
end
if replanning then
  changes = {'summed', clock, 'least', least, 'part', part, 'nodes', nodes, unpack(changes)}
end
if restoring then
  changes = {'rate', set_rate, unpack(changes)}
end
if not epoch then
  epoch = string.format('%.0f', now)
  changes = {'epoch', epoch, unpack(changes)}
end
if not version then
  changes = {'version', VERSION, unpack(changes)}
end

local failure = write('HSET', unpack(changes))
if failure then
  if not string.find(failure.err, 'OOM') then
    return failure
  end
  -- The node goes offline, but it still has to learn of a resume.
  return reply(0, rate_text, 0) .. ' OOM'
end
if leaving then
  expired[#expired + 1] = node
end
for _, field in ipairs(expired) do
  redis.call('HDEL', key, field)
end
if replanning then
  keep_or_expire(set_rate or paused, KEY_LIFE + 2 * ahead)
end
return reply(grant + replayed, rate_text, pace) .. ' epoch=' .. epoch
