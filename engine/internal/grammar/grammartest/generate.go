package grammartest

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Schema returns a random schema of the kind that Pydantic and Zod emit, and one of its instances.
func Schema(random *rand.Rand) (schema, instance string) {
	g := &generator{Rand: random}
	schema, instance = g.value(3)
	return fmt.Sprintf(`{"$defs":{%s},"allOf":[%s]}`, strings.Join(g.defs, ","), schema), instance
}

type generator struct {
	*rand.Rand
	defs []string
}

var leaves = [][2]string{
	{`{"type":"boolean"}`, `false`},
	{`{"type":["null","integer"]}`, `-120`},
	{`{"type":"number","title":"T"}`, `-1.25e+10`},
	{`{"type":"string"}`, `"a \"b\"\n\u00e9\ud83d\ude00 日本"`},
	{`{"type":"string","maxLength":524288}`, `""`},
	{`{"enum":["red","green \"é\"",3.5,null,[1,{"a":true}]]}`, `[1, {"a": true}]`},
	{`{"const":"a\\b"}`, `"a\\b"`},
	{`{"type":"string","format":"date"}`, `"2024-02-29"`},
	{`{"type":"string","format":"time"}`, `"23:59:01.25+05:30"`},
	{`{"type":"string","format":"date-time"}`, `"1999-12-31T00:00:00Z"`},
	{`{"type":"string","format":"date-time","pattern":"^20.*Z$","maxLength":20}`, `"2000-02-29T12:00:00Z"`},
	{`{"type":"string","format":"duration"}`, `"P1Y2M3DT4H"`},
	{`{"type":"string","format":"uuid"}`, `"123e4567-e89b-12d3-a456-426614174000"`},
	{`{"type":"string","format":"email","maxLength":24}`, `"a.b+c@ex-ample.org"`},
	{`{"type":"string","format":"uri","minLength":1,"maxLength":40}`, `"https://example.com:8080/a%20b?c=d#e"`},
	{`{"type":"string","format":"ipv4"}`, `"192.0.2.255"`},
	{`{"type":"string","format":"ipv6"}`, `"2001:db8::1"`},
	{`{"type":"string","format":"hostname"}`, `"a-1.example.com"`},
	{`{"type":"string","pattern":"^[A-Z]{2}-\\d{3,5}$"}`, `"AB-1234"`},
	{`{"type":"string","pattern":"^(ab|\"|\\\\|\\n|é)+$","minLength":3,"maxLength":7}`, `"ab\"\\\né"`},
	{`{"type":"string","pattern":"x\\d","maxLength":6}`, `"a x1 b"`},
	{`{"type":"array","items":{"enum":["a","b","c"]},"uniqueItems":true,"minItems":2}`, `["c", "a"]`},
	{`{}`, `{"a": [1, null]}`},
}

func (g *generator) value(depth int) (schema, instance string) {
	kind := g.IntN(6)
	if depth > 0 {
		kind = max(g.IntN(17), g.IntN(5*depth)) // the top is more often a container
	}
	switch kind {
	case 0, 1, 2:
		leaf := leaves[g.IntN(len(leaves))]
		return leaf[0], leaf[1]
	case 3:
		n := g.IntN(6)
		return fmt.Sprintf(`{"type":"string","minLength":%d,"maxLength":%d}`, g.IntN(n+1), n+g.IntN(4)), `"` + strings.Repeat("é", n) + `"`
	case 4:
		step := 1 + g.IntN(12)
		n := step * (g.IntN(400) - 200)
		return fmt.Sprintf(`{"type":"integer","minimum":%d,"exclusiveMaximum":%d,"multipleOf":%d}`, n-g.IntN(300), n+1+g.IntN(300), step), fmt.Sprint(n)
	case 5:
		n := float64(g.IntN(4000)-2000) / 8
		return fmt.Sprintf(`{"type":"number","exclusiveMinimum":%v,"maximum":%v}`, n-float64(1+g.IntN(50))/16, n+float64(g.IntN(3))), fmt.Sprint(n)
	case 6, 7:
		item, one := g.value(depth - 1)
		n := g.IntN(3)
		return fmt.Sprintf(`{"type":"array","items":%s,"minItems":%d,"maxItems":%d}`, item, g.IntN(n+1), []int{n, n + 2, 10000}[g.IntN(3)]),
			"[" + strings.TrimPrefix(strings.Repeat(", "+one, n), ", ") + "]"
	case 8:
		a, first := g.value(depth - 1)
		b, second := g.value(depth - 1)
		return fmt.Sprintf(`{"type":"array","prefixItems":[%s,%s],"minItems":2,"items":false}`, a, b), "[" + first + "," + second + "]"
	case 9:
		a, _ := g.value(depth - 1)
		b, second := g.value(depth - 1)
		return fmt.Sprintf(`{"anyOf":[%s,%s,{"type":"null"}]}`, a, b), second
	case 10:
		item, one := g.value(depth - 1)
		return fmt.Sprintf(`{"type":"object","propertyNames":{"pattern":"^[a-z]{1,4}$"},"additionalProperties":%s}`, item), `{"key": ` + one + "}"
	case 11:
		item, one := g.value(depth - 1)
		self := fmt.Sprintf(`{"$ref":"#/$defs/Tree%d"}`, len(g.defs))
		g.defs = append(g.defs, fmt.Sprintf(`"Tree%d":{"type":"object","properties":{"children":{"type":"array","items":%s,"maxItems":2},
			"value":%s},"required":["value"]}`, len(g.defs), self, item))
		return self, fmt.Sprintf(`{"children": [{"value": %s}], "value": %[1]s}`, one)
	case 12:
		a, _ := g.object(depth, "a", `"kind":{"const":"cat"}`, `"kind": "cat"`)
		b, second := g.object(depth, "a", `"kind":{"const":"dog"}`, `"kind": "dog"`)
		return fmt.Sprintf(`{"oneOf":[%s},%s}]}`, a, b), "{" + second + "}"
	case 13:
		a, first := g.object(depth, "a", `"kind":{"type":"string"}`, `"kind": "cat"`)
		b, second := g.object(depth, "b", `"kind":{"maxLength":3}`, "")
		return fmt.Sprintf(`{"allOf":[%s},%s}]}`, a, b), "{" + first + second + "}"
	case 14:
		open, members := g.object(depth, "a", `"kind":{"type":"null"}`, `"kind": null`)
		return open + `,"additionalProperties":{"type":"integer"}}`, "{" + members + `, "a": 1}`
	default:
		open, members := g.object(depth, "a", `"kind":{"enum":[1,2]}`, `"kind":2`)
		return open + `,"additionalProperties":false}`, "{\n  " + members + "\n}"
	}
}

// object returns a schema that lacks its last brace, and members that lack both. Its first property is the given one.
func (g *generator) object(depth int, prefix, properties, members string) (schema, instance string) {
	required := []string{`"kind"`}
	for i := range 1 + g.IntN(3) {
		name := fmt.Sprintf(`"%s%d"`, prefix, i)
		property, one := g.value(depth - 1)
		properties += "," + name + ":" + property
		switch g.IntN(4) {
		case 0, 1:
			required = append(required, name)
			fallthrough
		case 2:
			members += ", " + name + ": " + one
		}
	}
	return fmt.Sprintf(`{"type":"object","properties":{%s},"required":[%s]`, properties, strings.Join(required, ",")), members
}
