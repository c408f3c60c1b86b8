package simd

import "sync"

// A decimalForm tells the vector kernel how to read the numbers that have one length, sign and
// place of the point. The kernel relies on its layout, and on its size of 32 bytes.
type decimalForm struct {
	shuffle [16]byte // right-aligns the digits
	// least is the smallest value of the digits that has no leading zero and is not -0.
	least uint64
	// marks has a bit for each byte that is not a digit. No text matches an invalid form's.
	marks uint32
	scale uint8
}

// decimalForms returns the forms by length minus 1, index of the point (or the length), and sign.
var decimalForms = sync.OnceValue(func() *[16][32][2]decimalForm {
	forms := new([16][32][2]decimalForm)
	for length := 1; length <= len(forms); length++ {
		for point := range length + 1 {
			for sign := range 2 {
				forms[length-1][point][sign] = newDecimalForm(length, point, sign)
			}
		}
	}
	return forms
})

func newDecimalForm(length, point, sign int) decimalForm {
	if point <= sign || point == length-1 {
		return decimalForm{marks: 1 << 31}
	}
	form := decimalForm{least: 1, marks: uint32(sign|1<<point) & (1<<length - 1), scale: uint8(max(length-point-1, 0))}
	to := len(form.shuffle)
	for at := length - 1; at >= sign; at-- {
		if at != point {
			to--
			form.shuffle[to], form.least = byte(at), form.least*10
		}
	}
	for i := range to {
		form.shuffle[i] = 0x80 // gives zero
	}
	form.least /= 10
	if point == sign+1 { // a single zero may come before the point
		form.least = uint64(sign)
	}
	return form
}
