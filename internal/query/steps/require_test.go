package steps

import "testing"

func TestRequire(t *testing.T) {
	check(t, []example{
		{
			"names the rule and the values", "a.csv", "id,qty,max\n1,2,5\n2,-1,5\n3,9,5\n4,x,5\n5,,5\n6,1,5\n",
			[]Step{must(Require("qty > 0 and qty <= max", locale)), must(Select("id", locale))},
			"{'id':'1'}\n{'id':'6'}",
			[]string{
				`a.csv:3: the rule qty > 0 and qty <= max does not hold: qty is "-1", max is "5"`,
				`a.csv:4: the rule qty > 0 and qty <= max does not hold: qty is "9", max is "5"`,
				`a.csv:5: qty > 0 and qty <= max: "x" is not a number`,
				`a.csv:6: the rule qty > 0 and qty <= max does not hold: qty is "", max is "5"`,
			},
		},
		{
			"null and missing members", "a.jsonl", `{"u":{"id":1}}` + "\n" + `{"u":{"id":null}}` + "\n{}\n",
			[]Step{must(Require("u.id > 0", locale))},
			"{'u':{'id':1}}", []string{"a.jsonl:2: the rule u.id > 0 does not hold: u.id is null", "a.jsonl:3: the rule u.id > 0 does not hold: u.id is missing"},
		},
		{
			"a record breaks only its first rule", "a.csv", "a,b\n0,0\n1,0\n1,1\n",
			[]Step{must(Require("a > 0", locale)), must(Require("b > 0", locale))},
			"{'a':'1','b':'1'}", []string{"a.csv:2: the rule a > 0", "a.csv:3: the rule b > 0"},
		},
	})
}
