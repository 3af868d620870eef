// The call graph. Of a large one only a part is drawn: what has findings, or
// what surrounds the service in focus.

const MOST_SERVICES = 30;
const MOST_LABELLED_CALLS = 45;

function gravity(thing) {
  return ['advice', 'warning', 'error'].indexOf(thing.severity) + 1;
}

class Graph {
  constructor({services, calls}) {
    this.services = services;
    this.calls = calls ?? [];
    this.callsAt = services.map(() => []);
    for (const call of this.calls) {
      this.callsAt[call.from].push(call);
      this.callsAt[call.to].push(call);
    }
  }

  // part returns the services and calls to draw.
  part(focus) {
    const ids = [...this.services.keys()];
    const large = ids.length > MOST_SERVICES;
    const among = set => this.calls.filter(call => set.has(call.from) && set.has(call.to));
    if (!large) return {ids, calls: this.calls};

    // The graph grows from its seeds by the gravest calls, which keeps it sparse.
    const shown = new Set(), calls = new Set();
    const add = call => {
      if (shown.size + !shown.has(call.from) + !shown.has(call.to) > MOST_SERVICES) return;
      shown.add(call.from).add(call.to);
      calls.add(call);
    };
    const gravestFirst = things => [...things].sort((a, b) => gravity(b) - gravity(a));
    if (focus !== null) {
      shown.add(focus);
      gravestFirst(this.callsAt[focus]).forEach(add);
      return {ids: [...shown], calls: [...calls]};
    }
    ids.filter(id => this.services[id].entry).slice(0, 3).forEach(id => shown.add(id));
    gravestFirst(this.calls.filter(gravity)).slice(0, MOST_LABELLED_CALLS).forEach(add);
    const markedAlone = id => gravity(this.services[id]) && !this.callsAt[id].some(gravity);
    for (const id of ids) if (markedAlone(id) && shown.size < MOST_SERVICES) shown.add(id);
    if (shown.size === 0) shown.add(0);
    for (const id of shown) this.callsAt[id].filter(call => !shown.has(call.to)).forEach(add);
    const all = among(shown);
    return {ids: [...shown], calls: all.length > MOST_LABELLED_CALLS ? [...calls] : all};
  }

  // draw returns the picture, and a few words on how much of the graph it shows.
  draw(focus, room, onSelect) {
    const {ids, calls} = this.part(focus);
    const crowded = calls.length > MOST_LABELLED_CALLS;
    const {slots, routes, width, height} = layOut(ids, calls, {gap: crowded ? 70 : 120, lanes: !crowded});
    const touches = call => focus === null || call.from === focus || call.to === focus;
    const near = id => focus === null || id === focus || this.callsAt[id].some(touches);
    const scale = Math.max(0.75, Math.min(1, room / width)); // any smaller is illegible, so it scrolls
    const picture = svg('svg', {viewBox: `0 0 ${width} ${height}`, width: width * scale, class: classes(crowded && 'crowded')},
      ...calls.map((call, i) => this.edge(call, routes[i], {dim: !touches(call), labelled: !crowded})),
      ...ids.map(id => this.node(id, slots.get(id), {dim: !near(id), focus: id === focus}, onSelect)));

    const share = (n, all, noun) => (n < all ? `${grouped(n)} of ` : '') + `${grouped(all)} ${noun}${all === 1 ? '' : 's'}`;
    let scope = `${share(ids.length, this.services.length, 'service')}, ${share(calls.length, this.calls.length, 'call')}`;
    if (ids.length < this.services.length) scope += focus === null ? '; search or click for the rest' : ', around the one in focus';
    return {picture, scope};
  }

  node(id, slot, {dim, focus}, onSelect) {
    const service = this.services[id];
    const node = svg('g', {
      class: classes('node', service.severity, service.entry && 'entry', service.plain && 'plain', dim && 'dim', focus && 'focus'),
      transform: `translate(${slot.x} ${slot.y - BOX.height / 2})`, tabindex: 0, role: 'button',
    },
    svg('title', {}, [service.name, service.detail].filter(Boolean).join('\n')),
    svg('rect', {...BOX, rx: 7}),
    svg('text', {class: 'name', x: 10, y: service.detail ? 19 : 27}, service.name),
    service.detail && svg('text', {class: 'small', x: 10, y: 35}, service.detail),
    service.findings && svg('circle', {cx: BOX.width - 3, cy: 2, r: 10}),
    service.findings && svg('text', {class: 'count', x: BOX.width - 3, y: 6}, String(Math.min(service.findings, 99))));
    node.addEventListener('click', () => onSelect(id));
    node.addEventListener('keydown', event => event.key === 'Enter' && onSelect(id));
    return node;
  }

  edge(call, route, {dim, labelled}) {
    const from = route[0], to = route.at(-1);
    // Calls into one service arrive apart, in the order of where they come from.
    const arrivals = [...to.left].sort((a, b) => a.y - b.y), place = arrivals.indexOf(route.at(-2));
    const spread = Math.min(14, (BOX.height - 8) / arrivals.length);
    const end = {x: to.x - 7, y: to.y + (place < 0 ? 14 : (place - (arrivals.length - 1) / 2) * spread)};

    let x = from.x + BOX.width, y = from.y, path = `M${x} ${y}`;
    const curveTo = (toX, toY) => {
      path += `C${x + (toX - x) * 0.35} ${y} ${x + (toX - x) * 0.1} ${toY} ${x + (toX - x) * 0.55} ${toY}H${toX}`;
      [x, y] = [toX, toY];
    };
    for (const lane of route.slice(1, -1)) {
      curveTo(lane.x, lane.y);
      path += `H${x += BOX.width}`;
    }
    const forward = from.column < to.column, below = Math.max(y, to.y) + BOX.height / 2 + 8;
    if (forward) curveTo(end.x, end.y);
    else path += `C${x + 14} ${y} ${x + 14} ${below} ${x} ${below}H${end.x}C${end.x - 10} ${below} ${end.x - 10} ${end.y} ${end.x} ${end.y}`;

    const names = `${this.services[call.from].name} → ${this.services[call.to].name}`;
    return svg('g', {class: classes('edge', call.severity, call.optional && 'optional', dim && 'dim')},
      svg('title', {}, [names, call.detail].filter(Boolean).join('\n')),
      svg('path', {class: 'wire', d: path}),
      svg('path', {class: 'head', d: `M${end.x} ${end.y - 3.5}l7 3.5l-7 3.5z`}),
      labelled && forward && arrivals.length <= 3 && call.detail && svg('text', {class: 'small', x: end.x - 3, y: end.y - 5}, call.detail));
  }
}

// shorten cuts the text of an element that is on the page until it fits. Its
// tooltip keeps the whole.
function shorten(text, room) {
  const letters = [...text.textContent];
  for (let keep = Math.min(letters.length, 40); keep > 0 && text.getComputedTextLength() > room; keep--) {
    text.textContent = letters.slice(0, keep).join('') + '…';
  }
}
