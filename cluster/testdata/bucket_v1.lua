-- One shared token bucket, in the hash KEYS[1]. docs/cluster.md describes the fields.
--
--   set FIELD VALUE                             an empty value removes the field
--   lease NODE SERIAL CONFIGURED DEMAND WANT    a negative demand is endless, and a negative want gives bytes back
--
-- Lua's numbers are doubles, so rates stay in the strings they came in. Times are microseconds, exact until 2255.
local VERSION = '1'
local BURST_SECONDS = 0.1
local PLAN_EVERY, NODE_LIFE = 25000, 400000
local KEY_LIFE_MS = 60000

local key = KEYS[1]
local version, set_rate, paused, at, clock, tokens, planned, least, part, nodes = unpack(redis.call('HMGET', key,
  'version', 'rate', 'paused', 'at', 'clock', 'tokens', 'planned', 'least', 'part', 'nodes'))

if not version and redis.call('EXISTS', key) == 1 then
  return redis.error_reply('THROTTLE the key holds a hash that is not a limit; choose another name')
elseif version and version ~= VERSION then
  return redis.error_reply('THROTTLE the key has format version ' .. string.format('%.20s', version) ..
    ', and this release knows only ' .. VERSION .. '; upgrade, or choose another name')
end

local function keep_or_expire()
  if redis.call('HEXISTS', key, 'rate') + redis.call('HEXISTS', key, 'paused') > 0 then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, KEY_LIFE_MS)
  end
end

if ARGV[1] == 'set' then
  redis.call('HSET', key, 'version', VERSION, ARGV[2], ARGV[3])
  if ARGV[3] == '' then
    redis.call('HDEL', key, ARGV[2])
  end
  keep_or_expire()
  return 'OK'
end

if set_rate and not string.find(set_rate, '^[1-9]%d*$') then
  return redis.error_reply('THROTTLE the stored rate is not a positive whole number; set it anew')
end
local node, serial, configured, demand, want = 'node:' .. ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5], tonumber(ARGV[6])

-- The bucket's own clock stands still when the server's steps back.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local elapsed = math.max(0, now - (tonumber(at) or now))
clock = (tonumber(clock) or 0) + elapsed

-- The client sends a call again when its reply is lost. That gets the same grant, and moves no bytes a second time.
local last_serial, last_grant = string.match(redis.call('HGET', key, node) or '', '^%S+ (%S+) %S+ %S+ (%S+)')
last_serial = tonumber(last_serial)
local replayed = 0
if last_serial and serial < last_serial then
  return redis.error_reply('TRYAGAIN a later call of this node came first')
elseif serial == last_serial then
  want, replayed = 0, tonumber(last_grant)
elseif not last_serial then
  want = math.max(0, want) -- what it would give back has expired
end

local function record(grant)
  return string.format('%.0f %.0f %s %s %.0f', clock, serial, configured, demand, grant)
end

local function lower(a, b)
  return a and tonumber(a) <= tonumber(b) and a or b
end

-- plan drops dead nodes, and finds the largest part of the rate that a node can have when no node gets more than it
-- uses and all the others get the same. It reads every node, so it runs on a timer and not for each call.
local function plan()
  redis.call('HSET', key, 'version', VERSION, node, record(0))
  local fields, demands = redis.call('HGETALL', key), {}
  least = nil
  for i = 1, #fields, 2 do
    if string.sub(fields[i], 1, 5) == 'node:' then
      local seen, its_rate, its_demand = string.match(fields[i + 1], '^(%S+) %S+ (%S+) (%S+)')
      if clock - tonumber(seen) > NODE_LIFE then
        redis.call('HDEL', key, fields[i])
      else
        least = lower(least, its_rate)
        demands[#demands + 1] = tonumber(its_demand) < 0 and math.huge or tonumber(its_demand)
      end
    end
  end
  table.sort(demands)
  local rate, left, i = tonumber(set_rate or least), 1, 1
  nodes = #demands
  while i < nodes and demands[i] / rate < left / (nodes - i + 1) do
    left, i = left - demands[i] / rate, i + 1
  end
  part = left / (nodes - i + 1)
  redis.call('HSET', key, 'planned', clock, 'least', least, 'part', part, 'nodes', nodes)
  keep_or_expire()
end

if not planned or clock - tonumber(planned) >= PLAN_EVERY then
  plan()
end

local rate_text = set_rate or lower(least, configured)
local rate = tonumber(rate_text)
local burst = math.max(2, rate * BURST_SECONDS)
tokens = tonumber(tokens) or burst
if not paused then
  tokens = tokens + rate * elapsed / 1000000
end
tokens = math.min(burst, tokens - math.min(0, want))
local grant = math.floor(math.max(0, math.min(want, tokens, math.max(2, burst * part))))
redis.call('HSET', key, 'at', now, 'clock', clock, 'tokens', tokens - grant, node, record(grant + replayed))

return string.format('%.0f %s %.17g %d %d %d',
  grant + replayed, rate_text, part, nodes, set_rate and 1 or 0, paused and 1 or 0)
