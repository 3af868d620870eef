// Brings the page to life. Without this script, every list is still there in full.

const data = JSON.parse(document.getElementById('data').textContent);

// A List shows its items a page at a time, and only those about the service in focus.
class List {
  constructor(element) {
    this.items = [...element.children];
    this.page = Number(element.dataset.page);
    this.status = html('span', {});
    this.button = html('button', {}, 'Show more');
    this.button.addEventListener('click', () => this.show(this.focus, this.limit * 4));
    this.footer = element.appendChild(html('div', {class: 'more'}, this.status, this.button));
    this.show(null);
  }

  show(focus, limit = this.page) {
    Object.assign(this, {focus, limit});
    let matches = 0;
    for (const item of this.items) {
      const matching = focus === null || (item.dataset.services ?? '').split(' ').includes(String(focus));
      item.hidden = !matching || ++matches > limit;
      drawCharts(item);
    }
    this.status.textContent = matches ? `${grouped(limit)} of ${grouped(matches)}` : 'Nothing about this service.';
    this.button.hidden = matches === 0;
    this.footer.hidden = matches > 0 && matches <= limit;
  }
}

// drawCharts draws an experiment's charts when they first come into view.
function drawCharts(item) {
  const experiment = data.charts?.[item.dataset.study]?.[item.dataset.experiment];
  if (!experiment || item.hidden || !item.open) return;
  const charts = item.querySelector('.charts');
  if (!charts.hasChildNodes()) charts.append(...chartsOf(experiment));
}

function showGraph(lists) {
  const [canvas, scope, search, names, unfocus] = ['canvas', 'graph-scope', 'search', 'names', 'unfocus'].map(id => document.getElementById(id));
  const graph = new Graph(data);
  const focusOn = focus => {
    const drawing = graph.draw(focus, canvas.clientWidth, id => focusOn(id === focus ? null : id));
    canvas.replaceChildren(drawing.picture);
    for (const text of canvas.querySelectorAll('.node .name, .node .small')) shorten(text, BOX.width - 18);
    for (const text of canvas.querySelectorAll('.edge text')) shorten(text, 106);
    scope.textContent = drawing.scope;
    search.value = data.services[focus]?.name ?? '';
    unfocus.hidden = focus === null;
    for (const list of lists) list.show(focus);
    canvas.querySelector('.focus')?.focus();
  };

  for (const {name} of data.services) names.append(html('option', {value: name}));
  search.parentElement.hidden = false;
  search.addEventListener('change', () => {
    const typed = search.value.toLowerCase();
    const tests = [name => name === search.value, name => name.toLowerCase().includes(typed)];
    const id = tests.map(test => data.services.findIndex(service => test(service.name))).find(i => i >= 0);
    if (typed === '') focusOn(null);
    else if (id === undefined) scope.textContent = `no service is named “${search.value}”`;
    else focusOn(id);
  });
  unfocus.addEventListener('click', () => focusOn(null));
  focusOn(null);
}

const lists = [...document.querySelectorAll('.list')].map(element => new List(element));
document.addEventListener('toggle', event => drawCharts(event.target), true);
if (data.services) showGraph(lists);
