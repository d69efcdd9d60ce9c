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
