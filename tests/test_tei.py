from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from documents import TEI, bracketed, read, texts, unbracketed, without
from hypothesis import given
from hypothesis import strategies as st

from speado.errors import SpeadoError
from speado.text.passages import Marks

LEAVES = ["<lb/>", '<pb n="a>b"/>', "<g>𠮷</g>", "<unclear/>", "&#x4e4b;", "<!--<p>-->", "<![CDATA[<之]]>", "\r\n"]
TAGS = ["p", "head", "note", "app", "lem", "rdg", "l", "g", "title", "choice", "sic", "cb:div", "body", "unclear"]
CONTENT = st.recursive(
    st.sampled_from(LEAVES) | st.text("之也𠮷a <&。").map(escape),
    lambda inner: st.builds("<{0}>{1}</{0}>".format, st.sampled_from(TAGS), st.lists(inner, max_size=4).map("".join)),
    max_leaves=12,
)


def body(content, prolog=""):
    return read(prolog + TEI.format(content), "book.xml")


@given(st.lists(CONTENT, max_size=3).map("".join))
def test_any_file_comes_back_with_its_tags(content):
    marked = bracketed(body(content))
    assert unbracketed(marked) == TEI.format(content)
    before, after = (ElementTree.fromstring(xml).iter() for xml in (TEI.format(content), marked))
    assert [(tag.tag, tag.attrib) for tag in before] == [(tag.tag, tag.attrib) for tag in after]
    assert "<p>頭</p>" in marked and "<p>尾</p>" in marked


def test_passages():
    document = body(
        '<pb n="1a"/><cb:docNumber>一</cb:docNumber><cb:mulu>目</cb:mulu><head>序</head><byline>某撰</byline>\n'
        '<p>如是\n  <lb/>我<note place="inline">音<pb n="1b"/>峨</note>聞'
        '<note place="foot">校</note>一<cb:tt>梵</cb:tt>時</p>'
        '<p cb:type="dharani">揭帝</p><lg><l>諸行</l>\n<l>無常</l></lg><list><item>甲</item><item>AD 629</item></list>'
        "<p><choice><sic>己</sic><corr>已</corr></choice><app><lem>矣</lem><rdg>也</rdg></app></p>"
    )
    assert texts(document) == ["序", "某撰", "如是我聞一時", "音峨", "諸行無常", "甲", "AD 629", "已矣"]
    assert texts(document, "heading") == ["序", "某撰"]
    assert texts(document, "note") == ["音峨"]
    assert document.pages == 4 * ["1a"] + 4 * ["1b"]


@pytest.mark.parametrize(
    ("character", "read_as"),
    [
        ('<g ref="#CB1">𠮷</g>', "𠮷"),
        ('<g ref="#CB1"/>', "□"),
        ("<g>[口*尼]</g>", "□"),
        ("<unclear/>", "□"),
        ("&#x4e4b;", "之"),
        ("&amp;", "&"),
        ("&zhi;", "之"),
        ("<app><lem>之</lem><rdg>也</rdg></app>", "之"),
        ("<title><hi>之</hi></title>", "之"),
        ('<anchor xml:id="beg1"/>之<anchor xml:id="end1"/>', "之"),
    ],
)
def test_marks_go_round_a_character_and_its_markup(character, read_as):
    document = body(f"<p>甲{character}乙</p>", '<!DOCTYPE TEI [<!ENTITY zhi "&#x4e4b;">]>')
    assert texts(document) == [f"甲{read_as}乙"]
    assert f"<p>甲《{character}》乙</p>" in bracketed(document, around=read_as)


def test_removing_marks_leaves_their_tags():
    assert "<p><hi></hi>甲</p>" in without(body("<p><hi>。</hi>甲&#x3002;</p>"), "。")


def test_the_declaration_follows_the_output():
    source = '<?xml version="1.0" encoding="{}"?>' + TEI.format("<p>學而時習之不亦說乎</p>")
    assert read(source.format("Big5").encode("big5")).render(Marks()) == source.format("UTF-8").encode()


@pytest.mark.parametrize(
    ("prolog", "content", "cause"),
    [
        ("", "<p>甲", "broken XML .*mismatched tag at line 1"),
        ("", "&nbsp;", "undefined entity"),
        ('<!DOCTYPE TEI [<!ENTITY x SYSTEM "other.txt">]>', "&x;", "external entity 'x'"),
        ('<!DOCTYPE TEI [<!ENTITY a "甲"><!ENTITY b "&a;&a;">]>', "&b;", "entity 'b'"),
        ('<!DOCTYPE TEI [<!ENTITY a "甲"><!ENTITY b "&#38;a;&#38;a;">]>', "&b;", "entity 'b'"),
        ("", "<hi>" * 200 + "</hi>" * 200, "limit of 200 levels"),
    ],
    ids=range(6),
)
def test_refusals(prolog, content, cause):
    with pytest.raises(SpeadoError, match=f"^book.xml: .*{cause}"):
        body(content, prolog)


def test_an_external_dtd_is_not_read(tmp_path):
    (tmp_path / "tei.dtd").write_text('<!ENTITY CB1 "X">')
    assert texts(body("<p>甲&CB1;</p>", f'<!DOCTYPE TEI SYSTEM "{tmp_path}/tei.dtd">')) == ["甲□"]
