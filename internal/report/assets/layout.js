// A layered layout: callers stand to the left of what they call, and each
// column is sorted to keep crossings few.

const BOX = {width: 150, height: 44};
const SPACE = {row: 14, lane: 10, margin: 18};

// columnsOf maps each service to its longest distance from a root. The call
// that closes a cycle does not count.
function columnsOf(ids, calls) {
  const callees = new Map(ids.map(id => [id, []]));
  for (const call of calls) callees.get(call.from).push(call.to);
  const finished = [], seen = new Set();
  const visit = id => {
    if (seen.has(id)) return;
    seen.add(id);
    callees.get(id).forEach(visit);
    finished.unshift(id);
  };
  ids.forEach(visit);

  const column = new Map(ids.map(id => [id, 0]));
  finished.forEach((id, i) => {
    for (const to of callees.get(id)) {
      if (finished.indexOf(to) > i) column.set(to, Math.max(column.get(to), column.get(id) + 1));
    }
  });
  return column;
}

// settle moves each slot of a column towards its neighbours on one side, with
// no two overlapping.
function settle(slots, side) {
  const mean = values => values.reduce((a, b) => a + b, 0) / values.length;
  for (const slot of slots) slot.wish = slot[side].length ? mean(slot[side].map(other => other.y)) : slot.y;
  slots.sort((a, b) => a.wish - b.wish);
  let bottom = -Infinity;
  for (const slot of slots) {
    slot.y = Math.max(slot.wish, bottom + slot.height / 2);
    bottom = slot.y + slot.height / 2 + SPACE.row;
  }
  const drift = mean(slots.map(slot => slot.y - slot.wish));
  for (const slot of slots) slot.y -= drift;
}

// layOut returns a slot for each service, and for each call the slots that it
// passes. With lanes, a long call gets room of its own in each column between.
function layOut(ids, calls, {gap, lanes}) {
  const columns = [];
  const newSlot = (column, height) => {
    const slot = {column, height, x: SPACE.margin + column * (BOX.width + gap), y: 0, left: [], right: []};
    (columns[column] ??= []).push(slot);
    return slot;
  };
  const slots = new Map([...columnsOf(ids, calls)].map(([id, column]) => [id, newSlot(column, BOX.height)]));
  const routes = calls.map(call => {
    const from = slots.get(call.from), to = slots.get(call.to), route = [from];
    for (let column = from.column + 1; lanes && column < to.column; column++) route.push(newSlot(column, SPACE.lane));
    route.push(to);
    for (let i = 1; from.column < to.column && i < route.length; i++) {
      route[i - 1].right.push(route[i]);
      route[i].left.push(route[i - 1]);
    }
    return route;
  });

  for (let round = 0; round < 4; round++) {
    for (const column of columns) settle(column, 'left');
    for (const column of [...columns].reverse()) settle(column, 'right');
  }
  for (const column of columns) settle(column, 'left');

  const all = columns.flat();
  const top = Math.min(...all.map(slot => slot.y - slot.height / 2));
  for (const slot of all) slot.y += SPACE.margin - top;
  return {
    slots, routes,
    width: Math.max(...all.map(slot => slot.x)) + BOX.width + SPACE.margin,
    height: Math.max(...all.map(slot => slot.y + slot.height / 2)) + SPACE.margin,
  };
}
