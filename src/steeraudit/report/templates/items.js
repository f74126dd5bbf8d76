// Sorts, searches and filters the page's tables. It only reads and moves rows, so no text of the user's becomes markup.
for (const listing of document.querySelectorAll(".listing")) {
  const form = listing.querySelector("form");
  const body = listing.querySelector("tbody");
  const rows = [...body.rows];
  const headings = [...listing.querySelectorAll("th")];
  const folded = (text) => text.normalize("NFKC").toLowerCase();
  let texts;

  const filter = () => {
    texts ??= rows.map((row) => folded([...row.cells].slice(0, 3).map((cell) => cell.textContent).join("\n")));
    const sought = folded(form.querySelector("[type=search]").value.trim());
    const marks = [...form.querySelectorAll(":checked")].map((box) => box.value);
    rows.forEach((row, place) => {
      row.hidden = !(texts[place].includes(sought) && marks.every((mark) => row.classList.contains(mark)));
    });
    form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
  };

  const sort = (heading, column) => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    const byText = new Intl.Collator(undefined, { numeric: true }).compare;
    // Rows with no number stay last in both directions.
    const byNumber = (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * (a - b) || 0;
    const isNumber = heading.classList.contains("number");
    const keyed = rows.map((row) => [isNumber ? Number(row.cells[column].dataset.value) : row.cells[column].textContent, row]);
    keyed.sort(([a], [b]) => (isNumber ? byNumber(a, b) : sign * byText(a, b)));
    body.replaceChildren(...keyed.map(([, row]) => row));
    for (const each of headings) each.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  };

  headings.forEach((heading, column) => {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sort(heading, column));
    heading.append(button);
  });
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.hidden = false;
  // After Back, the browser fills the form in again, and sends no event for that.
  addEventListener("pageshow", () => setTimeout(filter));
}

const openLinkedRow = () => document.getElementById(location.hash.slice(1))?.closest("tr")?.querySelector("details")?.setAttribute("open", "");
addEventListener("hashchange", openLinkedRow);
openLinkedRow();
