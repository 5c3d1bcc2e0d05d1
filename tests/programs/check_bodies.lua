-- wrk -s check_bodies.lua URL -- FILE: counts the responses that are, and are not, that file.
local threads = {}

function setup(thread)
    table.insert(threads, thread)
end

function init(args)
    expected = assert(io.open(args[1], "rb")):read("*a")
    right, wrong = 0, 0
end

function response(status, headers, body)
    if status == 200 and body == expected then
        right = right + 1
    else
        wrong = wrong + 1
    end
end

function done(summary)
    local right, wrong = 0, 0
    for _, thread in ipairs(threads) do
        right, wrong = right + thread:get("right"), wrong + thread:get("wrong")
    end
    local errors = summary.errors
    print(string.format('{"right": %d, "wrong": %d, "refused": %d, "late": %d, "cut": %d}',
        right, wrong, errors.connect, errors.timeout, errors.read + errors.write))
end
