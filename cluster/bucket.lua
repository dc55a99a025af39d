-- One shared limit, in the hash KEYS[1]. doc.go describes the protocol, and docs/cluster.md the fields.
--
--   set FIELD VALUE KNOWN      An empty value removes the field.
--   get OFFER CHANGED KNOWN    OFFER is the configured rate of an idle node, or empty. CHANGED is 1 if it is new.
--   lease NODE SERIAL CONFIGURED DEMAND "WANT HELD AHEAD USING KNOWN"
--   leave NODE SERIAL CONFIGURED DEMAND "WANT HELD AHEAD USING KNOWN"
--
-- KNOWN is the settings as the last reply to the node gave them. A negative DEMAND is unlimited, and a negative WANT
-- gives bytes back. HELD is what the node has in hand. AHEAD is how much longer than BURST its lease has to last. USING
-- is the part of the rate at which it spends its reservation. They share one argument because a server answers a longer
-- command with a protocol error, and not with NOAUTH.
--
-- The scripts of earlier releases may run on the same key, so each field keeps the meaning that it has there.
-- Lua's numbers are doubles, so rates stay in the strings they came in. Times are microseconds, exact until 2255.
local VERSION = '1'
-- A node that is configured with UNLIMITED follows the others. One that asks for no limit has OFF.
local UNLIMITED, OFF = '9223372036854775807', '4611686018427387904'
local SECOND = 1000000
local BURST, PLAN_EVERY, NODE_LIFE, KEY_LIFE, KEPT_LIFE = 100000, 25000, 400000, 60 * SECOND, 30 * 86400 * SECOND

local key, operation = KEYS[1], ARGV[1]
local uses_bucket = operation == 'lease' or operation == 'leave'
local node = 'node:' .. (uses_bucket and ARGV[2] or '')
local want, held, ahead, using, known = string.match(uses_bucket and ARGV[6] or '0 0 0 0 ' .. ARGV[4], '^(%S+) ?(%S*) ?(%S*) ?(%S*) ?(%S*)')
local setting, changed_at = {}, {}
local version, epoch, was_reset, keep, at, clock, tokens, debt_rate, summed, least, part, nodes, reserved, stored
version, epoch, was_reset, keep, at, clock, tokens, debt_rate, summed, least, part, nodes, reserved, stored,
  setting.rate, setting.paused, setting.last, changed_at.rate, changed_at.paused, changed_at.last =
  unpack(redis.call('HMGET', key,
    'version', 'epoch', 'reset', 'keep', 'at', 'clock', 'tokens', 'debt_rate', 'summed', 'least', 'part', 'nodes', 'reserved', node,
    'rate', 'paused', 'last', 'rate_at', 'paused_at', 'last_at'))

if not version and redis.call('EXISTS', key) == 1 then
  return redis.error_reply('THROTTLE the key holds a hash that is not a limit; choose another name')
elseif version and version ~= VERSION then
  return redis.error_reply('THROTTLE the key has format version ' .. string.format('%.20s', version) ..
    ', and this release knows only ' .. VERSION .. '; upgrade, or choose another name')
end

local function parse_demand(text)
  return tonumber(text) < 0 and math.huge or tonumber(text)
end

local function keep_or_expire(life)
  if setting.rate or setting.paused then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, string.format('%.0f', (keep and KEPT_LIFE or life) / 1000))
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

-- pending holds the fields to write. One that is false is to be removed.
local pending = {}

-- The bucket's own clock stands still when the server's steps back.
local time = redis.call('TIME')
local now = time[1] * SECOND + time[2]
local elapsed = math.max(0, now - (tonumber(at) or now))
clock = (tonumber(clock) or 0) + elapsed

-- commit writes what is pending, and returns its error, if any.
local function commit()
  if not version then
    pending.version = VERSION
  end
  if not epoch then
    epoch = string.format('%.0f', now)
    pending.epoch = epoch
  end
  local changes, removals = {}, {}
  for field, value in pairs(pending) do
    if value then
      table.insert(changes, field)
      table.insert(changes, value)
    else
      table.insert(removals, field)
    end
  end
  -- Removals go first, because a server that is out of memory still allows them.
  return #removals > 0 and write('HDEL', unpack(removals)) or write('HSET', unpack(changes))
end

-- change gives a setting a value, or none, as of a time which by default is later than its last change.
local function change(name, value, time)
  setting[name], changed_at[name] = value, time or string.format('%.0f', math.max(now, (tonumber(changed_at[name]) or 0) + 1))
  pending[name], pending[name .. '_at'] = value, changed_at[name]
  summed = nil
end

-- Each setting has the time of its last change, and the later one wins. So the nodes restore what the server has lost,
-- and never undo what was set since. An earlier release writes no time, so its setting gets one when it is first seen.
local next_known = string.gmatch(known, '([^,]*),(%d+),')
for _, name in ipairs({'rate', 'paused', 'last'}) do
  if not changed_at[name] and (setting[name] or name == 'rate' and was_reset) then
    change(name, setting[name])
  end
  local value, time = next_known()
  if time and tonumber(time) > (tonumber(changed_at[name]) or 0) then
    change(name, value ~= '' and value, time)
  end
end

if operation == 'set' then
  change(ARGV[2], ARGV[3] ~= '' and ARGV[3])
  if ARGV[2] == 'rate' and not setting.rate then
    change('last', false)
    keep, pending.keep, pending.summed = false, false, false
    pending.unit = false -- the command notes there whether its jobs count lines
    pending.reset = 1 -- so that no node of an earlier release restores the rate
  end
end

for _, name in ipairs({'rate', 'last'}) do
  if setting[name] and not string.find(setting[name], '^[1-9]%d*$') then
    return redis.error_reply('THROTTLE the stored rate is not a positive whole number; set it anew')
  end
end

-- keep_key lets the key outlast its nodes, so that later ones without a rate of their own find the last one.
local function keep_key()
  keep, pending.keep = true, 1
end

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
        highest = tonumber(its_rate) < tonumber(OFF) and tonumber(its_rate) > tonumber(highest) and its_rate or highest
      end
    end
  end
  return demands, lowest, sum, expired, highest
end

-- total returns the rate of all nodes together, given the lowest configured one. If that is none, the last one stays.
local function total(lowest)
  return setting.rate or lowest ~= UNLIMITED and lowest or setting.last or lowest
end

local function reply(grant, rate_text, pace)
  return string.format('%.0f %s %.17g %d %d %d %.17g epoch=%s known=%s,%s,%s,%s,%s,%s,',
    grant, rate_text, part or 0, nodes or 0, setting.rate and 1 or 0, setting.paused and 1 or 0, pace, epoch or '',
    setting.rate or '', changed_at.rate or 0, setting.paused or '', changed_at.paused or 0, setting.last or '', changed_at.last or 0)
end

if not uses_bucket then
  local demands, lowest, _, _, highest = read_others()
  -- An idle node's rate holds those without one while no node that has one is in use. Only a new rate may raise theirs.
  local offer = operation == 'get' and ARGV[2] ~= '' and ARGV[2]
  if offer then
    keep_key()
    if (lowest or UNLIMITED) == UNLIMITED and (ARGV[3] == '1' or lower(setting.last, offer) ~= setting.last) then
      change('last', offer)
    end
  end
  if next(pending) then
    local failure = commit()
    if not failure then
      keep_or_expire(KEY_LIFE)
    elseif operation == 'set' and not (ARGV[3] == '' and string.find(failure.err, 'OOM')) then
      return failure
    end
  end
  part, nodes = 0, #demands
  return reply(0, total(lowest) or '0', 0) .. ' highest=' .. highest
end

local serial, configured, demand = tonumber(ARGV[3]), ARGV[4], ARGV[5]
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

reserved = tonumber(reserved) or 0
local unreserved, reserved_by_others = math.max(0, 1 - reserved), math.max(0, reserved - last_part)

-- The plan divides the rate by max-min fairness: light nodes get their demand, and each other node gets `part` of the
-- rate. That reads every record, so it is done once in PLAN_EVERY and when a node leaves, and not for each call.
local replanning, expired = leaving or not summed or clock - tonumber(summed) >= PLAN_EVERY, {}
if replanning then
  local demands
  demands, least, reserved_by_others, expired = read_others()
  local lowest = lower(least, configured)
  if lowest ~= UNLIMITED and lowest ~= setting.last then
    change('last', lowest)
  end
  if not leaving or #demands == 0 then
    demands[#demands + 1], least = wanted_rate, lowest
  end
  table.sort(demands)
  local rate, left, i = tonumber(total(least)), 1, 1
  nodes = #demands
  while i < nodes and demands[i] / rate < left / (nodes - i + 1) do
    left, i = left - demands[i] / rate, i + 1
  end
  part, summed = left / (nodes - i + 1), clock
end
part = tonumber(part)

if configured == UNLIMITED and setting.last and not keep then
  keep_key()
end

local rate_text = total(lower(least, configured))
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
if not setting.paused then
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
pending.at, pending.clock, pending.tokens = now, clock, tokens
pending.reserved, pending[node] = reserved_by_others + reservation, record
if tokens < 0 then
  pending.debt_rate = rate_text
end
if replanning then
  pending.summed, pending.least, pending.part, pending.nodes = clock, least, part, nodes
end

local failure = commit()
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
  keep_or_expire(KEY_LIFE + 2 * ahead)
end
return reply(grant + replayed, rate_text, pace)
