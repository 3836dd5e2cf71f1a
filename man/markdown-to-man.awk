# docs/reference/configuration.md -> the part BODY of gputally.conf.5. See roff.awk. It knows headings,
# paragraphs, code, links and tables. A row is an entry: its first cell the tag, a column with no
# title the text, and each other column a line "Title: cell".

# A link to another page keeps that page's name.
function unlinked(text,    link, page, made) {
    while (match(text, /\[[^][]+\]\([^)]+\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 2)
        page = substr(link, index(link, "](") + 2)
        made = made substr(text, 1, RSTART - 1) substr(link, 1, index(link, "](") - 1)
        text = substr(text, RSTART + RLENGTH)
        sub(/#.*/, "", page)
        made = made (page == "" ? "" : " (" page ")")
    }
    return styled(made text)
}

function cells(into_array,    row) {
    row = $0
    gsub(/^\| *| *\|$/, "", row)
    return split(row, into_array, / *\| */)
}

function add_row(    cell, count, i, text) {
    count = cells(cell)
    add(".TP\n" unlinked(cell[1]))
    for (i = 2; i <= count; i++)
        if (cell[i] != "")
            text = text (text == "" ? "" : "\n.br\n") (title[i] == "" ? "" : title[i] ": ") \
                unlinked(cell[i])
    add(text)
}

BEGIN {
    into = "BODY"
    headed = 1
}

/^```/ {
    block(open == "code" ? "" : "code")
    next
}

open == "code" {
    add(escape($0))
    next
}

/^##+ / {
    gsub(/^#+ |`/, "")
    heading(".SS", $0)
    next
}

$0 == "" || /^# / {
    block("")
    next
}

/^\|/ {
    if (open != "list")
        cells(title)
    else if ($0 !~ /^\|-/)
        add_row()
    block("list")
    next
}

{
    block("prose")
    add(unlinked($0))
}
