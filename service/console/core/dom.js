// DOM creation and in-place reconciliation. Strings become text nodes and are never parsed as markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** `createElement("a.muted", {href}, "text")`. `key` identifies it among siblings for `patchChildren`. */
export function createElement(selector, attributes = {}, ...children) {
  const [tagName, ...classes] = selector.split(".");
  const node = SVG_TAGS.has(tagName)
    ? document.createElementNS("http://www.w3.org/2000/svg", tagName)
    : document.createElement(tagName);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name === "key" || name.startsWith("on")) node[name] = value;
    else if (name === "style") Object.assign(node.style, value);
    else node.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) node.classList.add(...classes);
  node.append(...toNodes(children));
  return node;
}

/** Reconciles `parent`'s child nodes with `children`, preserving focus, selection and scroll. */
export function patchChildren(parent, ...children) {
  const oldNodes = indexByIdentity([...parent.childNodes]);
  const targetNodes = [...indexByIdentity(toNodes(children))].map(([identity, newNode]) => {
    const node = oldNodes.get(identity);
    oldNodes.delete(identity);
    return node ? patchNode(node, newNode) : newNode;
  });
  for (const node of oldNodes.values()) node.remove();
  const currentNodes = parent.childNodes;
  if (
    targetNodes.length === currentNodes.length &&
    targetNodes.every((node, index) => node === currentNodes[index])
  )
    return;
  // Moving a node clears its focus and selection, so `activeNode` stays and its siblings are reordered.
  const activeNode = targetNodes.find(hasFocusOrSelection);
  let nextNode = null;
  for (const node of targetNodes.reverse()) {
    if (node !== activeNode && (node.parentNode !== parent || node.nextSibling !== nextNode))
      parent.insertBefore(node, nextNode);
    nextNode = node;
  }
}

export function hasFocusOrSelection(node) {
  // Reading selection.anchorNode forces a synchronous layout; getRangeAt() does not.
  const selection = getSelection();
  return (
    node.contains(document.activeElement) ||
    (selection.rangeCount > 0 && node.contains(selection.getRangeAt(0).startContainer))
  );
}

function toNodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child != null && child !== false && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

function indexByIdentity(nodes) {
  const counts = {};
  const getNextOrdinal = (node) => (counts[node.nodeName] = (counts[node.nodeName] ?? 0) + 1);
  return new Map(
    nodes.map((node) => [
      `${node.nodeName} ${node.key == null ? getNextOrdinal(node) : `=${node.key}`}`,
      node,
    ]),
  );
}

function patchNode(node, newNode) {
  if (node instanceof Text) {
    if (node.data !== newNode.data) patchText(node, newNode.data);
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!newNode.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const name of newNode.getAttributeNames()) {
    const value = newNode.getAttribute(name);
    if (node.getAttribute(name) === value) continue;
    // The Content Security Policy blocks the style attribute, but not the style property.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  if (node.onclick || newNode.onclick) node.onclick = newNode.onclick;
  patchChildren(node, [...newNode.childNodes]);
  return node;
}

/** Replaces only the changed words of `node`, because replacing text clears any selection in it. */
function patchText(node, text) {
  const [oldTokens, newTokens] = [node.data, text].map((content) => content.split(/( )/));
  let offset = 0;
  for (let index = 0; index < Math.max(oldTokens.length, newTokens.length); index++) {
    const [oldToken, newToken] = [oldTokens[index] ?? "", newTokens[index] ?? ""];
    if (oldToken !== newToken) node.replaceData(offset, oldToken.length, newToken);
    offset += newToken.length;
  }
}
