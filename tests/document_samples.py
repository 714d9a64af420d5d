"""A sample file of each document format. Every word to translate starts with `mu`, and no other word does."""

import io

import docx
import openpyxl
from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

TEXT_SAMPLES = {
    ".txt": "muntu mugabo\n\n  mubiri\n",
    ".srt": (
        "1\n00:00:01,100 --> 00:00:02,400 X1:10\n{\\an8}muntu <i>mugabo</i>\nmubiri\n\n"
        "7\n00:00:03,100 --> 00:00:04,400\n- mutima?\n- mugore\n\nmuriro\n"
    ),
    ".vtt": (
        "WEBVTT - title\n\nSTYLE\n::cue { color: red }\n\nNOTE a comment\n\n"
        "intro\n00:01.000 --> 00:02.000 align:start\n<v Ana>muntu &amp; <00:01.500>mugabo\n\n"
        "00:03.000 --> 00:04.000\nmubiri &lt;\n"
    ),
    ".html": (
        "<!DOCTYPE html>\n<html lang=rn><meta charset='utf-8'><title>muntu &amp; mugabo</title>\n"
        "<style>p { color: red }</style><script>if (a < b) say('word')</script>\n"
        '<P class=x>\n  mubiri <a href="/a?b=1&amp;c">mutima</a><!-- note --> <code>call()</code> '
        "mugore &lt;\n"
        '<p translate="no">brand <b>name</b><p><img src=a.png alt="muriro">mucu<br>muco</p></html>\n'
    ),
    ".po": (
        '# header\nmsgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
        '"Plural-Forms: nplurals=2; plural=(n != 1);\\n"\n"X-Custom: kept\\n"\n\n'
        '#. note\n#: app.py:3\n#, python-format\nmsgctxt "menu"\nmsgid "muntu \\"%s\\"\\n"\nmsgstr ""\n\n'
        'msgid "done"\nmsgstr "by a person"\n\nmsgid "%d%%"\nmsgstr ""\n\n'
        'msgid "%d mugabo"\nmsgid_plural "%d mubiri"\nmsgstr[0] ""\nmsgstr[1] ""\n\n'
        '#~ msgid "old"\n#~ msgstr ""\n'
    ),
    ".xlf": (
        '<?xml version="1.0"?>\n<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        '<!-- note --><file source-language="rn" datatype="html" original="a"><body>\n'
        '<trans-unit id="1">\n <source>muntu <g id="1">mugabo</g><ph id="2">&lt;br&gt;</ph> mubiri</source>\n'
        " <note>kept</note></trans-unit>\n"
        '<trans-unit id="2"><source>done</source><target>by a person</target></trans-unit>\n'
        '<trans-unit id="3"><source>mutima</source><target state="new">copy</target></trans-unit>\n'
        '<group translate="no"><trans-unit id="4"><source>brand</source></trans-unit></group>\n'
        "</body></file></xliff>\n"
    ),
    ".xliff": (
        '<xliff version="2.0" srcLang="rn" xmlns="urn:oasis:names:tc:xliff:document:2.0"><file id="f">'
        '<unit id="1"><segment><source>muntu <pc id="1">mugabo</pc> <mrk id="m" translate="no">brand</mrk>'
        "</source></segment><ignorable><source> </source></ignorable></unit></file></xliff>"
    ),
    ".usfm": (
        "\\id MRK name of the version\n\\h muntu\n\\c 1\n\\s1 mugabo\n\\r (Mat 3:1)\n\\p\n"
        "\\v 1 mubiri \\nd mutima\\nd*\\f + \\fr 1:1 \\ft mugore\\f* muriro.\n"
        '\\q1 \\v 2-3 \\w mucu|strong="G1"\\w* muco\\x - \\xo 1:2 \\xt Luk 1:1\\x*\n'
    ),
    ".csv": 'id;Kirundi;note\n007;muntu;"a;b"\n\n2;"mugabo\nmubiri";=1+1\n3;=A1;x\n4;-5;x\n5;;x\n',
    ".tsv": "id\tKirundi\n1\tmuntu, mugabo\n",
}


def build_docx():
    document = docx.Document()
    document.add_heading("muntu")
    paragraph = document.add_paragraph("mug")
    paragraph.add_run("abo ")  # Word splits words like this
    paragraph.add_run("mubiri").bold = True
    paragraph.add_run(" mutima\tmugore")
    document.add_table(1, 2).cell(0, 1).text = "muriro"
    document.sections[0].header.paragraphs[0].text = "mucu"
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def build_xlsx():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    rich_text = CellRichText("mugabo ", TextBlock(InlineFont(b=True), "mubiri"))
    for row in (
        ["title"],
        ["id", "Kirundi", "copy"],
        [1, "muntu", "muntu"],
        [2, rich_text],
        [3, "=A3+1"],
        [4, 7],
    ):
        sheet.append(row)
    sheet["B3"].font = Font(italic=True)
    (chart := BarChart()).add_data(Reference(sheet, 1, 3, 1, 6))
    sheet.add_chart(chart)
    workbook.create_sheet("other").append(["a", "b"])
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


SAMPLES = {suffix: text.encode() for suffix, text in TEXT_SAMPLES.items()} | {
    ".docx": build_docx(),
    ".xlsx": build_xlsx(),
}
