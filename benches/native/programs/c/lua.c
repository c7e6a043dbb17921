/* Lua: calls, tables, objects, strings and the collector. */
#include "lauxlib.h"
#include "lualib.h"
#include "workloads.h"

static const char script[] =
    "local text, sum = ..., 0\n"

    /* An index of the words, ranked by their counts. */
    "local counts, words = {}, {}\n"
    "for word in text:gmatch('%a+') do\n"
    "  if not counts[word] then words[#words + 1] = word end\n"
    "  counts[word] = (counts[word] or 0) + 1\n"
    "end\n"
    "table.sort(words, function(a, b)\n"
    "  if counts[a] ~= counts[b] then return counts[a] > counts[b] end\n"
    "  return a < b\n"
    "end)\n"
    "local lines = {}\n"
    "for rank, word in ipairs(words) do lines[rank] = ('%d %s'):format(rank, word:upper()) end\n"

    /* Edit distances between the commonest words. */
    "local function distance(a, b)\n"
    "  local above = {}\n"
    "  for j = 0, #b do above[j] = j end\n"
    "  for i = 1, #a do\n"
    "    local row = {[0] = i}\n"
    "    for j = 1, #b do\n"
    "      local change = a:byte(i) == b:byte(j) and 0 or 1\n"
    "      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + change)\n"
    "    end\n"
    "    above = row\n"
    "  end\n"
    "  return above[#b]\n"
    "end\n"
    "for i = 1, 50 do for j = 1, 50 do sum = sum + distance(words[i], words[j]) end end\n"

    /* Short-lived objects with operators. */
    "local Point = {}\n"
    "Point.__index = Point\n"
    "local function point(x, y) return setmetatable({x = x, y = y}, Point) end\n"
    "function Point.__add(a, b) return point(a.x + b.x, a.y + b.y) end\n"
    "function Point:times(k) return point(self.x * k, self.y * k) end\n"
    "local place, speed = point(1, 0), point(0, 1)\n"
    "for _ = 1, 15000 do\n"
    "  speed = speed + place:times(-0.01)\n"
    "  place = place + speed:times(0.01)\n"
    "end\n"

    /* Recursion, and arithmetic on an array. */
    "local function partitions(n, most)\n"
    "  if n <= 0 or most == 0 then return n == 0 and 1 or 0 end\n"
    "  return partitions(n - most, most) + partitions(n, most - 1)\n"
    "end\n"
    "local crossed = {}\n"
    "for i = 1, 150000 do crossed[i] = false end\n"
    "for i = 2, #crossed do\n"
    "  if not crossed[i] then\n"
    "    sum = sum + i % 7\n"
    "    for multiple = i * i, #crossed, i do crossed[multiple] = true end\n"
    "  end\n"
    "end\n"
    "return table.concat(lines, ',') .. sum + partitions(34, 34) + math.floor(place.x * 1e6)\n";

int main(void) {
    const size_t length = 1 << 18;
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    if (luaL_loadstring(lua, script)) abort();
    lua_pushlstring(lua, prose(length), length);
    lua_call(lua, 1, 1);
    size_t size;
    const char *answer = lua_tolstring(lua, -1, &size);
    digest(answer, size);
    lua_close(lua);
    return print_result();
}
