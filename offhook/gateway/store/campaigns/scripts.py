"""The Lua scripts of a campaign. `_HEADER` names the keys and the arguments that they share."""

from offhook.gateway.store.campaigns.schema import FORMAT, GROUP_SCORE_RANGE, MIN_RETRY_SCORE

_HEADER = """
local meta, contacts, results, queue, attempts, checks, index_key, active_key, compaction_request = unpack(KEYS)
local id, retention_ms = ARGV[1], ARGV[2]
"""
_PRELUDE = f"""{_HEADER}
local status, format = unpack(redis.call('hmget', meta, 'status', 'format'))
if format ~= '{FORMAT}' then
    if not format then redis.call('srem', active_key, id) end
    return nil
end
-- Completes a campaign that has no work left, and makes its keys expire unless it is running.
local function synchronize_status()
    local is_idle = redis.call('exists', attempts) == 0
    if is_idle and redis.call('exists', queue) == 0 and (status == 'running' or status == 'paused') then
        status = 'completed'
        redis.call('hset', meta, 'status', status, 'cause', '')
    end
    local is_active = status == 'running' or not is_idle
    redis.call(is_active and 'sadd' or 'srem', active_key, id)
    for at = 1, 6 do
        if is_active then redis.call('persist', KEYS[at]) else redis.call('pexpire', KEYS[at], retention_ms) end
    end
end
local function finalize_contact(index, result)
    redis.call('hset', results, index, result)
    redis.call('hincrby', meta, 'count:' .. cjson.decode(result).status, 1)
end
"""

BEGIN = f"""{_HEADER}
if redis.call('exists', meta) == 1 then return 0 end
redis.call('hset', meta, 'format', {FORMAT}, 'status', 'loading')
return redis.call('pexpire', meta, ARGV[3])
"""
START = f"""{_PRELUDE}
if status ~= 'loading' then return 1 end
status = 'running'
redis.call('hset', meta, 'status', status, unpack(ARGV, 4))
redis.call('zadd', index_key, ARGV[3], id)
synchronize_status()
return 1
"""
UPDATE = f"""{_PRELUDE}
local new_status, cause, concurrency = unpack(ARGV, 3)
if status ~= 'running' and status ~= 'paused' then return end
if concurrency ~= '' then redis.call('hset', meta, 'concurrency', concurrency) end
if new_status ~= '' and new_status ~= status then
    status = new_status
    redis.call('hset', meta, 'status', status, 'cause', cause, 'streak:dials', 0, 'streak:calls', 0)
    synchronize_status()
end
"""
# A due retry precedes every first attempt, which would otherwise delay it until the end of a long file.
CLAIM = f"""{_PRELUDE}
local attempt, now = ARGV[3], tonumber(ARGV[4])
local concurrency = tonumber(redis.call('hget', meta, 'concurrency')) or math.huge
if status ~= 'running' or redis.call('hlen', attempts) >= concurrency then return nil end
local function find_first(min_position, max_position)
    local first_index, first_position = nil, math.huge
    for at = 5, #ARGV do
        local base = ARGV[at] * {GROUP_SCORE_RANGE}
        local row = redis.call('zrangebyscore', queue, base + min_position, base + max_position,
            'withscores', 'limit', 0, 1)
        if row[1] and row[2] - base < first_position then first_index, first_position = row[1], row[2] - base end
    end
    return first_index
end
local index = find_first({MIN_RETRY_SCORE}, now) or find_first(0, {MIN_RETRY_SCORE - 1})
if not index then return nil end
redis.call('hset', attempts, index, attempt)
redis.call('zadd', checks, now, index)
redis.call('zrem', queue, index)
return {{index, redis.call('hget', contacts, index), redis.call('hget', results, index), attempt}}
"""
# It succeeds if repeated, because the client resends a command after a connection error.
REPLACE_ATTEMPT = f"""{_PRELUDE}
local index, expected, replacement, requires_running = unpack(ARGV, 3)
local stored = redis.call('hget', attempts, index)
if stored == replacement then return 1 end
if stored ~= expected or (requires_running == '1' and status ~= 'running') then return 0 end
redis.call('hset', attempts, index, replacement)
if requires_running == '1' then redis.call('hset', meta, 'cause', '') end
return 1
"""
FINISH_ATTEMPT = f"""{_PRELUDE}
local index, expected, result, score, cause = unpack(ARGV, 3)
if redis.call('hget', attempts, index) ~= expected then return 0 end
if score == '' then
    finalize_contact(index, result)
else
    redis.call('zadd', queue, score, index)
    redis.call('hset', results, index, result)
end
redis.call('hdel', attempts, index)
redis.call('zrem', checks, index)
if cause ~= '' and status == 'running' then redis.call('hset', meta, 'cause', cause) end
synchronize_status()
return 1
"""
CLAIM_CHECKS = f"""{_PRELUDE}
local now, next_check_at, max_count = unpack(ARGV, 3)
local rows = {{}}
for at, index in ipairs(redis.call('zrangebyscore', checks, 0, now, 'limit', 0, max_count)) do
    redis.call('zadd', checks, next_check_at, index)
    rows[at] = {{index, redis.call('hget', contacts, index), redis.call('hget', results, index),
        redis.call('hget', attempts, index)}}
end
return rows
"""
COUNT_STREAK = f"""{_PRELUDE}
local field, is_failure = unpack(ARGV, 3)
if is_failure == '1' then return redis.call('hincrby', meta, field, 1) end
redis.call('hdel', meta, field)
"""
# The first write is a deletion, because Redis rejects a script for lack of memory only at its first write.
ERASE_CONTACT = f"""{_PRELUDE}
local index, empty_contact, result = unpack(ARGV, 3)
local was_final = redis.call('zrem', queue, index) + redis.call('hdel', attempts, index) == 0
if was_final then
    redis.call('hincrby', meta, 'count:' .. cjson.decode(redis.call('hget', results, index)).status, -1)
end
redis.call('zrem', checks, index)
redis.call('hset', contacts, index, empty_contact)
finalize_contact(index, result)
redis.call('incr', compaction_request)
if redis.call('pttl', meta) > 0 then retention_ms = redis.call('pttl', meta) end
synchronize_status()
"""
DELETE = f"""{_HEADER}
local deleted_count = redis.call('unlink', unpack(KEYS, 1, 6))
redis.call('zrem', index_key, id)
redis.call('srem', active_key, id)
if deleted_count > 0 then redis.call('incr', compaction_request) end
return deleted_count
"""
GET_DUE_TIMES = f"""{_PRELUDE}
local rows = {{}}
local base = 0
while true do
    local score = redis.call('zrangebyscore', queue, base, '+inf', 'withscores', 'limit', 0, 1)[2]
    if not score then return rows end
    rows[#rows + 1] = score
    base = (math.floor(score / {GROUP_SCORE_RANGE}) + 1) * {GROUP_SCORE_RANGE}
end
"""
GET_SUMMARIES = """
local summaries = {}
for at, call in ipairs(KEYS) do summaries[at] = redis.call('hget', call, 'summary') end
return summaries
"""
