<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN"
    "https://checkstyle.org/dtds/configuration_1_3.dtd">
<module name="Checker">
    <property name="charset" value="UTF-8" />
    <module name="FileTabCharacter" />
    <module name="LineLength">
        <property name="max" value="120" />
    </module>
    <module name="TreeWalker">
        <module name="AvoidStarImport" />
        <module name="EmptyCatchBlock" />
        <module name="Indentation" />
        <module name="MemberName" />
        <module name="MethodName" />
        <module name="ModifierOrder" />
        <module name="NeedBraces" />
        <module name="StringLiteralEquality" />
        <module name="UnusedImports" />
        <module name="WhitespaceAround" />
    </module>
</module>
