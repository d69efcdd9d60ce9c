-- Runs before every script: what Argo CD's Lua has and this one lacks.
local libraries = { os = os, string = string, table = table, math = math }

function require(name)
  return libraries[name] or error("module '" .. tostring(name) .. "' is not available", 2)
end

function print() end

-- Names from 5.1, for a script that runs as 5.2 because it uses goto.
unpack = unpack or table.unpack
loadstring = loadstring or load
table.getn = table.getn or function(list) return #list end
string.gfind = string.gfind or string.gmatch
math.mod = math.mod or math.fmod

-- Argo CD formats with Go's fmt, which has %v, takes any value for any verb, and never fails on an argument.
local c_format = string.format

local function format_one(flags, verb, value)
  if verb == "q" then
    return c_format("%q", tostring(value))
  end
  if verb:find("[cdiouxXeEfgG]") and tonumber(value) then
    return c_format("%" .. flags .. verb, tonumber(value))
  end
  local alignment = flags:find("-", 1, true) and "-" or ""
  local size = flags:match(verb == "s" and "^[-+ #0]*(.*)" or "^[-+ #0]*(%d*)")
  return c_format("%" .. alignment .. size .. "s", tostring(value))
end

function string.format(pattern, ...)
  local values, used = { ... }, 0
  local text = string.gsub(pattern, "%%([-+ #0]*%d*%.?%d*)(.)", function(flags, verb)
    if verb == "%" then
      return "%"
    end
    used = used + 1
    return format_one(flags, verb, values[used])
  end)
  return text
end
