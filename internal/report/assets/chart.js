// Line charts of an experiment over time.

const PLOT = {width: 360, height: 170, left: 46, right: 10, top: 8, bottom: 20};

// roundTicks returns round values from 0 that reach top, in at most count steps.
function roundTicks(top, count) {
  const decade = 10 ** Math.floor(Math.log10(top / count));
  const step = [1, 2, 5, 10].map(m => m * decade).find(s => s * count >= top);
  return Array.from({length: Math.ceil(top / step) + 1}, (_, i) => i * step);
}

// An axis has ticks, and says what share of its length lies below a value.
function linearAxis(values) {
  const ticks = roundTicks(Math.max(1, ...values), 4);
  return {ticks, share: v => v / ticks.at(-1)};
}

function logAxis(values) {
  const powers = values.filter(v => v > 0).map(Math.log10);
  const low = powers.length ? Math.floor(Math.min(...powers)) : 0;
  const high = Math.max(low + 1, Math.ceil(Math.max(...powers)));
  const ticks = Array.from({length: high - low + 1}, (_, i) => 10 ** (low + i));
  return {ticks, share: v => Math.max(0, (Math.log10(v) - low) / (high - low))};
}

function chart(title, axisOf, fault, allLines) {
  const lines = allLines.filter(line => line.values.length > 0);
  const end = Math.max(...lines.map(line => line.step * line.values.length));
  const axis = axisOf(lines.flatMap(line => line.values).filter(v => v !== null));
  const right = PLOT.width - PLOT.right, floor = PLOT.height - PLOT.bottom;
  const x = seconds => PLOT.left + Math.min(seconds / end, 1) * (right - PLOT.left);
  const y = value => floor - axis.share(value) * (floor - PLOT.top);
  const label = (text, at, anchor) => svg('text', {class: 'small', ...at, 'text-anchor': anchor}, text);

  // A value between two gaps is a line of no length, which its round cap shows.
  const pathOf = ({values, step}) => values.map((v, i) => {
    if (v === null) return '';
    const point = `${x((i + 0.5) * step).toFixed(1)} ${y(v).toFixed(1)}`;
    return i > 0 && values[i - 1] !== null ? `L${point}` : `M${point}h0`;
  }).join('');

  const cursor = svg('line', {class: 'cursor', y1: PLOT.top, y2: floor, visibility: 'hidden'});
  const shaded = fault[1] > fault[0];
  const picture = svg('svg', {viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: 'img', 'aria-label': title},
    shaded && svg('rect', {class: 'fault', x: x(fault[0]), width: x(fault[1]) - x(fault[0]), y: PLOT.top, height: floor - PLOT.top}),
    ...axis.ticks.flatMap(v => [
      svg('line', {class: 'grid', x1: PLOT.left, x2: right, y1: y(v), y2: y(v)}),
      label(grouped(v), {x: PLOT.left - 5, y: y(v) + 4}, 'end')]),
    ...roundTicks(end, 6).filter(s => s <= end).map(s => label(`${grouped(s)}s`, {x: x(s), y: floor + 15}, 'middle')),
    ...lines.map(line => svg('path', {class: classes('series', line.tone, line.dashed && 'dashed'), d: pathOf(line)})),
    cursor);

  // Under the pointer, the legend gives each line's value.
  const legend = html('p', {class: 'legend'});
  const read = seconds => {
    const valueOf = line => line.values[Math.floor(seconds / line.step)] ?? null;
    const reading = line => seconds === null ? '' : `: ${valueOf(line) === null ? 'none' : grouped(valueOf(line))}`;
    legend.replaceChildren(...lines.map(line =>
      html('span', {class: line.tone}, html('i', {class: classes('line', line.dashed && 'dashed')}), line.name + reading(line))));
    fill(cursor, {x1: x(seconds), x2: x(seconds), visibility: seconds === null ? 'hidden' : 'visible'}, []);
  };
  picture.addEventListener('pointermove', event => {
    const box = picture.getBoundingClientRect();
    const share = ((event.clientX - box.left) / box.width * PLOT.width - PLOT.left) / (right - PLOT.left);
    read(share >= 0 && share < 1 ? share * end : null);
  });
  picture.addEventListener('pointerleave', () => read(null));
  read(null);
  return html('figure', {class: 'chart'}, html('figcaption', {title}, title), picture, legend);
}

function chartsOf(experiment) {
  const line = (tone, key, name, dashed) => ({tone, name, dashed, step: experiment[tone].step, values: experiment[tone][key]});
  const pair = key => [line('without', key, 'without'), line('with', key, 'with curfew')];
  const offered = {...line(experiment.with.step ? 'with' : 'without', 'offered', 'asked for', true), tone: 'offered'};
  const percentiles = tone => [line(tone, 'p99', `p99 ${tone}`), line(tone, 'p50', 'p50', true)];
  return [
    chart(`Load on ${experiment.loadOn || 'the service'}, calls a second`, linearAxis, experiment.fault, pair('load')),
    chart('Goodput, answers a second', linearAxis, experiment.fault, [offered, ...pair('goodput')]),
    chart('Latency of answers, ms', logAxis, experiment.fault, [...percentiles('without'), ...percentiles('with')]),
  ];
}
