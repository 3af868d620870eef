// Elements are built, never parsed from text, so no name can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

function classes(...names) {
  return names.filter(Boolean).join(' ');
}

function grouped(n) {
  return n.toLocaleString('en-US', {maximumFractionDigits: n < 10 ? 2 : 0});
}
