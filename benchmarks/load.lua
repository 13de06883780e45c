-- Sends the bodies in a file in turn, and prints the figures as JSON.
-- Arguments: the file (each body after a line with its length), then "keep" to keep the answers.
local ffi = require("ffi")
ffi.cdef("typedef struct { long s, us; } moment; int gettimeofday(moment *, void *);")
local now, requests, sent, main = ffi.new("moment"), {}, 0, nil

function setup(thread) main = thread end

function init(args)
  wrk.headers["Content-Type"] = "application/json"
  local file = io.open(args[1], "rb")
  for length in file:lines() do
    requests[#requests + 1] = wrk.format("POST", nil, nil, file:read(tonumber(length)))
  end
  answers, runs = {}, {}
  if args[2] ~= "keep" then response = nil end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

-- Each different answer, and the time at which each unbroken run of one version ended.
local version, last
function response(status, headers, body)
  answers[body] = true
  local named = body:match('"model_version":"(.-)"')
  if version and named ~= version then runs[#runs + 1] = string.format('["%s", %.6f]', version, last) end
  ffi.C.gettimeofday(now, nil)
  version, last = named, tonumber(now.s) + tonumber(now.us) / 1e6
end

function done(summary, latency)
  local e, kept = summary.errors, {}
  for body in pairs(main:get("answers")) do kept[#kept + 1] = body end
  print(string.format(
    '{"requests": %d, "rate": %f, "median": %f, "p99": %f, "failed": %d, "answers": [%s], "runs": [%s]}',
    summary.requests, summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout,
    table.concat(kept, ","), table.concat(main:get("runs"), ",")))
end
