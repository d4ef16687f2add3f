<?xml version="1.0" encoding="UTF-8"?>
<TEI xmlns="http://www.tei-c.org/ns/1.0">
<teiHeader>
  <fileDesc>
    <titleStmt><title>世說新語</title></titleStmt>
    <publicationStmt><p>An example for Speado.</p></publicationStmt>
    <sourceDesc><p>Typed from memory; the note and the variant are made up.</p></sourceDesc>
  </fileDesc>
</teiHeader>
<text><body>
<pb n="1a"/>
<head>德行第一</head>
<p><persName>管寧</persName><persName>華歆</persName>共園中鋤菜<note place="inline">寧字幼安北海朱虛人也</note>見地有片
<lb/>金管揮鋤與瓦石不異華捉而擲去<app><lem>之</lem><rdg>焉</rdg></app>又嘗同席讀
<pb n="1b"/><lb/>書有乘軒冕過門者寧讀如故歆廢書出看寧割席分坐曰子非吾友也</p>
</body></text>
</TEI>
