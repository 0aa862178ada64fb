a: '8'
b: 'x'
c: 'on'
