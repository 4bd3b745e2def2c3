// Building pages from nodes. No string is ever parsed as HTML, and the Content-Security-Policy holds us to that.

/** @typedef {Node | string} Content */

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => find(`#${id}`, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {...Content} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties).append(...children);
  return made;
}

/**
 * @param {string} text
 * @param {string} colour
 */
export const badge = (text, colour) => element("span", { className: `badge ${colour}` }, text);

/** @param {string} text */
export const quiet = (text) => element("span", { className: "quiet" }, text);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Makes a button run an action, one at a time, and shows how it failed. It is never disabled, which would drop the focus.
 * @param {HTMLElement} target
 * @param {() => unknown} action
 */
export function onPress(target, action) {
  target.addEventListener("click", async () => {
    if (target.ariaDisabled) return;
    target.ariaDisabled = "true";
    byId("failure").textContent = "";
    try {
      await action();
    } catch (error) {
      byId("failure").textContent = messageOf(error);
    } finally {
      target.ariaDisabled = null;
    }
  });
}

/**
 * @param {string} verb
 * @param {string} subject which tells the button from those of other rows
 * @param {() => unknown} action
 */
export function rowButton(verb, subject, action) {
  const button = element("button", { type: "button", ariaLabel: `${verb} ${subject}` }, verb);
  onPress(button, action);
  return button;
}

/**
 * @template Row
 * @typedef {{title: string, className?: string, cell: (row: Row) => Content}} Column
 */

/**
 * Shows rows in a table. Only cells that changed are replaced, so that refreshing keeps the focus and the selection.
 * @template Row
 * @param {string} id
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {string} empty what to say if there are none
 */
export function fillTable(id, columns, rows, empty) {
  const table = find(`#${id}`, HTMLTableElement);
  const heads = columns.map((c) => element("th", { className: c.className ?? "", scope: "col" }, c.title));
  const lines = rows.map((row) => columns.map((c) => element("td", { className: c.className ?? "" }, c.cell(row))));
  if (rows.length === 0) lines.push([element("td", { className: "empty", colSpan: columns.length }, empty)]);
  [heads, ...lines].forEach((cells, i) => {
    fillRow(table.rows[i] ?? table.insertRow(), cells);
  });
  while (table.rows.length > lines.length + 1) table.deleteRow(-1);
}

/**
 * @param {HTMLTableRowElement} row
 * @param {HTMLTableCellElement[]} cells
 */
function fillRow(row, cells) {
  if (row.cells.length !== cells.length) {
    row.replaceChildren(...cells);
    return;
  }
  cells.forEach((cell, i) => {
    const old = row.cells[i];
    if (!old || old.isEqualNode(cell)) return;
    const focused = old.contains(document.activeElement);
    old.replaceWith(cell);
    if (focused) cell.querySelector("button")?.focus();
  });
}

/**
 * @param {HTMLFormElement} form
 * @returns {(name: string) => string} what a field holds now
 */
export function valuesOf(form) {
  const data = new FormData(form);
  return (name) => String(data.get(name) ?? "");
}
